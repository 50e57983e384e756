#ifndef LOG_H
#define LOG_H

/* Prints the first line of `message` to stderr. */
void log_message(const char *path, const char *message);

#endif
