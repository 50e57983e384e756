/* layout: draws a name in a frame. It is compiled to WebAssembly, and sees only its own memory. */
#define IMPORT(name) __attribute__((import_module("host"), import_name(name)))

IMPORT("print") void host_print(const char *text, unsigned length);
IMPORT("get_style") void host_get_style(char *to, unsigned length);
IMPORT("set_footer") void host_set_footer(const char *text, unsigned length);

static char name[64], line[80];
static unsigned columns;

char *name_buffer(void)
{
    return name;
}

const char *title(void)
{
    return "Visitor";
}

unsigned width(void)
{
    return columns;
}

void draw(unsigned length)
{
    char style[2];
    unsigned i;

    host_get_style(style, sizeof style);
    line[columns++] = style[0];
    line[columns++] = style[1];
    for (i = 0; i < length; i++)
        line[columns++] = name[i];
    line[columns++] = style[1];
    line[columns++] = style[0];
    line[columns] = '\n';
    host_print(line, columns + 1);
    host_set_footer("Day pass", 8);
}
