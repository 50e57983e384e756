/* The linear memory of a wasm2c module, into which its pointers are offsets. */
#include "shim.h"

/* No linker puts an object below this, so a smaller number is no offset. */
#define LOWEST_OFFSET 1024

static __thread __attribute__((tls_model("initial-exec"))) word instance;

/* `call` is of an export. An import is not told which instance calls it. */
void note_instance(const struct call *call)
{
    /* Any other register could keep a lost block from being found. */
    if (state->memory.size_bytes)
        instance = call->registers[0];
}

/* Returns its size, or 0 while there is none. */
static word find_memory(word *start)
{
    const struct linear_memory *layout = &state->memory;
    word memory = instance + layout->offset;
    if (layout->is_imported)
        memory = is_readable(memory, 8) ? load(memory, 8) : 0;
    if (!layout->size_bytes || !is_readable(memory, layout->size_offset + layout->size_bytes))
        return 0;
    word size = load(memory + layout->size_offset, layout->size_bytes);
    *start = load(memory, 8);
    return size >= PAGE && is_readable(*start + size - 1, 1) ? size : 0;
}

/* The address that an offset stands for, or 0. */
word behind_offset(word offset)
{
    word start, size = find_memory(&start);
    offset = (uint32_t)offset;
    return offset >= LOWEST_OFFSET && offset < size ? start + offset : 0;
}

/* An offset near the memory's end, with hostile text there. 0 if there is no memory. */
word offset_value(const struct action *action)
{
    word start, size = find_memory(&start), length = size / 2 < LONG_TEXT ? size / 2 : LONG_TEXT;
    if (!size)
        return 0;
    if (action->kind == DO_END) {
        if (-action->number <= size)
            letters(start + size + action->number, -action->number);
        return size + action->number;
    }
    length = action->kind == DO_FORMAT ? 65 : length;
    letters(start + size - length, length);
    for (word at = size - length; action->kind == DO_FORMAT && at < size - 1; at += 2)
        store(start + at, 2, '%' | 's' << 8);
    store(start + size - 1, 1, 0);
    return size - length;
}
