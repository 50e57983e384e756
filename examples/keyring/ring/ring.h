/* libring keeps secret keys. Its callers get tags, and never a key. */
#ifndef RING_H
#define RING_H

#include <stddef.h>

#define RING_KEY_MAX 32

struct ring_message {
    const unsigned char *bytes;
    size_t length;
};

/* Writes a passphrase of at most `size` bytes to `buffer`, and returns its length. */
typedef size_t (*ring_prompt_fn)(char *buffer, size_t size);

/* Makes a key from a passphrase. Returns its slot, or -1 if the ring is full. */
int ring_add(const char *name, ring_prompt_fn prompt);

/* Returns 0, with the message's tag under the key in `slot`. */
int ring_tag(int slot, const struct ring_message *message, unsigned *tag);

#endif
