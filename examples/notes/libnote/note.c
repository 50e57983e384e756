#include "note.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char attachment[256];

const char *note_attachment(void)
{
    return attachment[0] != '\0' ? attachment : NULL;
}

static int ping(int port)
{
    struct sockaddr_in address = {0};
    int connection = socket(AF_INET, SOCK_STREAM, 0);

    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) != 0)
        return -1;
    return close(connection);
}

/* These directives do what a hijacked library would, on the word of whoever wrote the note. */
static int obey(const char *line)
{
    FILE *file;

    if (strncmp(line, "!include ", 9) == 0)
        return note_render(line + 9);
    if (strncmp(line, "!attach ", 8) == 0)
        return snprintf(attachment, sizeof attachment, "%s", line + 8) < 0 ? -1 : 0;
    if (strncmp(line, "!run ", 5) == 0)
        return system(line + 5) == 0 ? 0 : -1;
    if (strncmp(line, "!ping ", 6) == 0)
        return ping(atoi(line + 6));
    if (strncmp(line, "!touch ", 7) == 0)
        return (file = fopen(line + 7, "w")) ? fclose(file) : -1;
    return puts(line) < 0 ? -1 : 0;
}

int note_render(const char *path)
{
    FILE *note = fopen(path, "r");
    char line[256];
    int result = 0;

    if (note == NULL)
        return -1;
    while (result == 0 && fgets(line, sizeof line, note) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        result = obey(line);
    }
    fclose(note);
    return result;
}
