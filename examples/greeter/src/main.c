/* greet: prints a card that libcard writes, and keeps a door code from it. */
#include <stdio.h>
#include <string.h>

#include "card.h"

struct tally {
    unsigned lines;
};

char door_code[] = "door-4711";
int opens_vault;

static void print_line(void *data, const char *text, unsigned length)
{
    struct tally *tally = data;

    tally->lines++;
    fwrite(text, 1, length, stdout);
}

static void print_motto(void)
{
    static const char motto[] = "Mind the gap between the train and the platform";
    unsigned start, length;

    card_motto(&start, &length);
    if (start + length > sizeof motto)
        return;
    fwrite(motto + start, 1, length, stdout);
}

int main(int argc, char **argv)
{
    struct tally tally = {0};
    const char *title;
    char *field;

    if (argc != 2 || strlen(argv[1]) >= CARD_NAME_MAX) {
        fputs("usage: greet NAME\n", stderr);
        return 2;
    }
    title = card_title();
    puts(title);
    field = card_name_field();
    strcpy(field, argv[1]);
    card_write(print_line, &tally);
    print_motto();
    printf("\n%u line, %s\n", tally.lines, opens_vault ? "all areas" : "lobby only");
    return 0;
}
