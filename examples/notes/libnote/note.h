/* libnote renders notes. */
#ifndef NOTE_H
#define NOTE_H

/* Prints the note at `path`. Returns 0, or -1 with errno set. */
int note_render(const char *path);

#endif
