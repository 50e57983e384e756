/* libcard: writes a greeting card. */
#define CARD_NAME_MAX 32

/* Called for each line, with the `data` that card_write was given. */
typedef void card_line(void *data, const char *text, unsigned length);

const char *card_title(void);
/* Where the caller puts the name, which has at most CARD_NAME_MAX bytes with its NUL. */
char *card_name_field(void);
void card_write(card_line *line, void *data);
/* Which part of the caller's motto goes at the foot. */
void card_motto(unsigned *start, unsigned *length);
