#include "ring.h"

#include <stdio.h>
#include <string.h>

#define SLOTS 4

struct key {
    char name[16];
    unsigned char secret[RING_KEY_MAX];
};

static struct key keys[SLOTS];
static int used;

int ring_add(const char *name, ring_prompt_fn prompt)
{
    char passphrase[RING_KEY_MAX];
    size_t length;

    if (used == SLOTS)
        return -1;
    snprintf(keys[used].name, sizeof keys[used].name, "%s", name);
    length = prompt(passphrase, sizeof passphrase);
    memcpy(keys[used].secret, passphrase, length);
    return used++;
}

/* A checksum stands in for a real message authentication code. */
int ring_tag(int slot, const struct ring_message *message, unsigned *tag)
{
    unsigned sum;
    size_t i;

    if (slot >= used)
        return -1;
    sum = keys[slot].secret[0];
    for (i = 0; i < message->length; i++)
        sum = sum * 31 + message->bytes[i];
    *tag = sum;
    return 0;
}
