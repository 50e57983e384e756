#include "../lib/pix.h"

struct stream {
    char *window;
};

static int inflateInit2(struct stream *stream)
{
    stream->window = malloc(16);
    return stream->window != NULL ? 0 : -1;
}

static void inflateEnd(struct stream *stream)
{
    free(stream->window);
}

int run(void)
{
    struct stream stream;
    struct image *image;

    if (inflateInit2(&stream) != 0)
        return -1;
    image = pix_open();
    printf("%d\n", image->width);
    inflateEnd(&stream);
    return 0;
}
