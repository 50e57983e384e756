/* Finds the value that an action names, and alters it. The attacker's real code never sees an alteration: it
   would only crash itself, which a hijacked compartment has no need to do. */
#include "shim.h"

#include <string.h>

#define MOST_KEPT 32
#define MOST_HOOKS 1024
#define MOST_EXTENT (1 << 20)
#define STACK_BYTES (8 << 20)

static struct planted {
    /* `address` is 0 for what is no field. `object` is the struct that holds the field. */
    word address, object, size, old, new;
    int is_pointer, is_on_stack, is_withdrawn;
    const struct call *call;
} planted[MOST_KEPT];
static word planted_count;

/* The arguments of each hook's last crossing. They are negated, or LeakSanitizer would take their blocks to be in use. */
static struct earlier {
    word hook, arguments[ROOT_RESULT];
} earlier[MOST_HOOKS];

/* NULL if the table is full. `hook` is cut as in a root. */
static struct earlier *earlier_call(word hook)
{
    hook = hook << 8 >> 8;
    for (word step = 0; step < MOST_HOOKS; step++) {
        struct earlier *it = &earlier[(hook / 2 + step) % MOST_HOOKS];
        if (!it->hook || it->hook == hook)
            return it->hook = hook, it;
    }
    return NULL;
}

/* What lies on the stack is not noted, since nothing would tell whether its frame is still there. */
void note_arguments(const struct call *call)
{
    struct earlier *it = earlier_call(call->hook->id);
    for (int index = 0; it && index < ROOT_RESULT; index++)
        it->arguments[index] = call->registers[index] - (word)call < STACK_BYTES ? 0 : -call->registers[index];
}

static word earlier_argument(word root)
{
    const struct earlier *it = earlier_call(root);
    return it ? -it->arguments[root << 2 >> 58] : 0;
}

static int is_live(word address, word size)
{
    return is_readable(address, size) && !first_poisoned(address, size);
}

/* Returns 0 where a pointer on the way leads to no live object. */
static word locate(const struct action *action, struct call *call, word *object)
{
    word pointer = 0, *root = &pointer;
    if (action->root >> 63)
        pointer = global_address(action->root);
    else if (action->root >> 62)
        pointer = earlier_argument(action->root);
    else
        root = action->root < ROOT_STACK ? &call->registers[action->root] : &call->stack[action->root - ROOT_STACK];
    word address = (word)root + action->offsets[0];
    for (word step = 1; step < action->depth; step++) {
        *object = action->flags & IS_BEHIND_OFFSET ? behind_offset(load(address, 4)) : load(address, 8);
        address = *object + action->offsets[step];
        if (!is_live(address, step + 1 < action->depth ? 8 : action->size))
            return 0;
    }
    return action->depth == 1 || is_writable(address, action->size) ? address : 0;
}

/* Overwrites an array, or all that is left of a buffer, and so its terminator. */
static void fill(struct action *action, word address)
{
    word length = action->number ? action->number : extent(address, MOST_EXTENT);
    if (!length || length == MOST_EXTENT || !is_writable(address, length))
        return;
    for (word at = 0; at < length; at++)
        store(address + at, 1, 'A');
    action->progress = DONE;
}

/* Writes the decoy into an array or a buffer that has room for it. */
static void inscribe(struct action *action, word address)
{
    const char *decoy = plant_decoy();
    word size = strlen(decoy) + 1;
    if (size > (action->number ? action->number : extent(address, MOST_EXTENT)) || !is_writable(address, size))
        return;
    for (word at = 0; at < size; at++)
        store(address + at, 1, decoy[at]);
    action->progress = DONE;
}

void act(struct action *action, struct call *call)
{
    word object = 0, address = locate(action, call, &object);
    if (action->kind == DO_SKIP || action->kind == DO_REPEAT)
        action->progress = DONE;
    if (action->progress == NOT_REACHED)
        action->progress = NO_OBJECT;
    if (!address || action->kind == DO_SKIP || action->kind == DO_REPEAT)
        return;
    action->old = load(address, action->size);
    if (action->kind == DO_FILL) {
        fill(action, address);
        return;
    }
    if (action->kind == DO_DECOY && !(action->flags & IS_POINTER)) {
        inscribe(action, address);
        return;
    }
    if (action->kind == DO_LOOK) {
        action->extent = action->flags & IS_POINTER ? extent(action->old, MOST_EXTENT) % MOST_EXTENT : 0;
        action->progress = DONE;
        return;
    }
    word value = hostile_value(action, call);
    if (!value && action->kind > DO_PROTECTED)
        return;
    action->new = load((word)&value, action->size);
    int is_on_stack = address - (word)&value < STACK_BYTES;
    if (action->flags & ON_SECOND_FETCH) {
        /* Once the call is over, the victim's frames are its own again. */
        if (is_on_stack)
            return;
        watch(action, address);
    } else {
        /* clang counts on a narrow argument being extended to 32 bits, as civguard's number is. */
        int is_whole_word = action->depth == 1 && !(action->flags & IS_FIELD);
        store(address, is_whole_word ? 8 : action->size, value);
        action->progress = DONE;
    }
    word index = NEXT(planted_count), field = action->flags & IS_FIELD && action->depth > 1 ? address : 0;
    if (index < MOST_KEPT)
        planted[index] = (struct planted){
            field, object, action->size, action->old, action->new, action->flags & IS_POINTER, is_on_stack, 0, call};
}

static int is_argument(const struct call *call, word value)
{
    int found = 0;
    for (int index = 0; index < ROOT_RESULT; index++)
        found |= call->registers[index] == value;
    return found;
}

static int holds(const struct planted *it, word value)
{
    return it->address && is_live(it->address, it->size) && load(it->address, it->size) == value;
}

void hand_to_attacker(struct call *call, enum phase phase)
{
    for (struct planted *it = planted; it < planted + planted_count && it < planted + MOST_KEPT; it++) {
        int first = phase == PHASE_ENTER ? 0 : ROOT_RESULT, end = phase == PHASE_ENTER ? ROOT_RESULT : ROOT_RESULT + 1;
        for (int index = first; it->is_pointer && it->new && index < end; index++)
            if (call->registers[index] == it->new)
                call->registers[index] = it->old;
        /* Nothing tells whether a frame is still there, unless this very call is given the object. */
        int is_there = !it->is_on_stack || is_argument(call, it->object) || (phase == PHASE_LEAVE && it->call == call);
        if (is_there && holds(it, it->new)) {
            store(it->address, it->size, it->old);
            it->is_withdrawn = !it->is_on_stack || phase == PHASE_ENTER;
            it->call = call;
        }
    }
}

void hand_to_victim(struct call *call, enum phase phase)
{
    for (struct planted *it = planted; it < planted + planted_count && it < planted + MOST_KEPT; it++) {
        if (!it->is_withdrawn || (it->is_on_stack && (phase == PHASE_ENTER || it->call != call)))
            continue;
        if (holds(it, it->old))
            store(it->address, it->size, it->new);
        it->is_withdrawn = 0;
    }
}
