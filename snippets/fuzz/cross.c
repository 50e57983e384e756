/* One call of a hooked function: whether it crosses the interface, which call it is, and what is due at it. */
#include "shim.h"

#include <errno.h>

struct crossing {
    struct call *call;
    word site, caller, ordinal;
    int is_skipped, is_repeated;
};

/* The side that has control of this thread, once it has crossed, and the site of its last crossing, from 1. */
static __thread __attribute__((tls_model("initial-exec"))) word current_side, previous_site;

/* There is no lock, since a process can die at any point. Two threads may therefore add one site twice. */
static word site_of(word hook, struct place from)
{
    word known = state->tally.sites < MOST_SITES ? state->tally.sites : MOST_SITES, first = MOST_SITES;
    for (word index = known; index--;) {
        const struct site *site = &state->sites[index];
        if (site->hook == hook && site->module == from.module && site->offset == from.offset)
            return index;
        if (site->hook == hook && site->caller == from.caller)
            first = index;
    }
    if (known == MOST_SITES || (known = NEXT(state->tally.sites)) >= MOST_SITES)
        return MOST_SITES;
    struct site *site = &state->sites[known];
    site->caller = from.caller;
    site->module = from.module;
    site->offset = from.offset;
    site->first_of_caller = first < known ? first : known;
    __atomic_store_n(&site->hook, hook, __ATOMIC_SEQ_CST);
    return known;
}

static void record(struct crossing *crossing)
{
    struct site *site = &state->sites[crossing->site];
    site->last_call = crossing->ordinal = NEXT(state->sites[site->first_of_caller].calls_of_caller) + 1;
    for (struct edge *edge = site->edges; edge < site->edges + MOST_EDGES; edge++) {
        if (!edge->call)
            *edge = (struct edge){previous_site, crossing->ordinal};
        if (edge->previous == previous_site)
            break;
    }
    previous_site = crossing->site + 1;
}

static int is_due(const struct moment *moment, const struct crossing *crossing, enum phase phase)
{
    return moment->hook == crossing->call->hook->id && moment->phase == phase && moment->caller == crossing->caller &&
           (moment->call == EVERY_CALL || moment->call == crossing->ordinal);
}

static void fire(struct crossing *crossing, enum phase phase)
{
    if (is_due(&state->park, crossing, phase))
        park();
    for (struct action *action = state->actions; action < state->actions + state->action_count; action++) {
        if (!is_due(&action->when, crossing, phase) || (action->flags & ONLY_PAST_PARK && !state->tally.is_past_park))
            continue;
        action->site = crossing->site;
        crossing->is_skipped |= action->kind == DO_SKIP;
        crossing->is_repeated |= action->kind == DO_REPEAT;
        follow_locks();
        act(action, crossing->call);
    }
}

/* Control passes to `side`. What is altered reaches only the victim. */
static void pass(struct crossing *crossing, enum phase phase, word side)
{
    int error = errno;
    stop_watching();
    if (side == state->attacker)
        hand_to_attacker(crossing->call, phase);
    else
        hand_to_victim(crossing->call, phase);
    fire(crossing, phase);
    current_side = side;
    errno = error;
}

static int is_among(const struct call *call, const char *const *functions)
{
    while (*functions && call->hook->id != id_of(*functions))
        functions++;
    return *functions != NULL;
}

/* A page that is watched would fail an oracle's probe. What an oracle has scanned counts as fetched. */
static void invoke_guard(struct call *call)
{
    static const char *const probing[] = {"civguard_array", "civguard_handle", "civguard_owned_array", NULL};
    static const char *const scanning[] = {"civguard_string",       "civguard_vector",     "civguard_owned_string",
                                           "civguard_owned_vector", "civguard_owned_copy", NULL};
    int scans = state->action_count && is_among(call, scanning);
    int is_paused = scans || (state->action_count && is_among(call, probing));
    if (is_paused)
        pause_watching();
    invoke(call);
    if (is_paused)
        resume_watching(scans ? call->registers[0] : 0);
}

/* A guard's call has a site only where the guard refuses, and counts as a call there unless it is given 0. */
static int call_guard(struct call *call, struct place from)
{
    if (call->hook->id == id_of("civguard_owned"))
        return answer_for_attacker(call);
    if (from.side == SIDE_GUARD)
        return 0;
    if (call->hook->id == id_of("civguard_fail")) {
        state->tally.has_failed = 1;
        forget_locks();
        return 0;
    }
    invoke_guard(call);
    if ((int)call->registers[ROOT_RESULT] && !state->action_count)
        note_scan(call, from);
    word site = (int)call->registers[ROOT_RESULT] ? MOST_SITES : site_of(call->hook->id, from);
    if (site < MOST_SITES && call->registers[0])
        state->sites[site].last_call = 1;
    return 1;
}

/* Returns 0 for a call that stays on one side, which the thunk then lets through. */
int cross(struct call *call)
{
    struct hook *hook = call->hook;
    word return_address = call->stack[-1];
    struct place from = place_of(return_address - 1);
    if (hook->side == SIDE_GUARD)
        return call_guard(call, from);
    /* The call counts as one by the wrapper's caller, so that a plan holds with and without a layer. */
    if (from.side == SIDE_WRAPPER)
        from = place_of(((word *)call->stack[-2])[1] - 1);
    /* An optimized library can jump to a callback, which then returns straight to `invoke`. */
    if (from.side == SIDE_EITHER || return_address - (word)invoke < 256)
        from.side = current_side;
    if (from.side == SIDE_OTHER || from.side == SIDE_GUARD || from.side == hook->side)
        return 0;
    if (hook->side == SIDE_COMPARTMENT)
        note_instance(call);
    struct crossing crossing = {.call = call, .site = site_of(hook->id, from), .caller = from.caller};
    if (crossing.site == MOST_SITES)
        return 0;
    record(&crossing);
    note_arguments(call);

    pass(&crossing, PHASE_ENTER, hook->side);
    call->registers[ROOT_RESULT] = call->registers[ROOT_RESULT + 1] = 0;
    for (int round = crossing.is_skipped; round <= crossing.is_repeated; round++)
        invoke(call);
    word result = call->registers[ROOT_RESULT];
    pass(&crossing, PHASE_LEAVE, from.side);
    hook->last_result = result;
    return 1;
}
