/* libnote renders notes. */
#ifndef NOTE_H
#define NOTE_H

/* Prints the note at `path`. Returns 0, or -1 with errno set. */
int note_render(const char *path);

/* The file that the last note asked to have printed after it, or NULL. */
const char *note_attachment(void);

#endif
