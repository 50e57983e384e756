#include "card.h"

#include <stdio.h>
#include <string.h>

#include "arena.h"

static char *name;

const char *card_title(void)
{
    return strcpy(arena_take(8), "Welcome");
}

char *card_name_field(void)
{
    return name = arena_take(CARD_NAME_MAX);
}

void card_write(card_line *line, void *data)
{
    char *text = arena_take(64);

    line(data, text, (unsigned)snprintf(text, 64, "Hello, %s\n", name));
}

void card_motto(unsigned *start, unsigned *length)
{
    *start = 5;
    *length = 7;
}
