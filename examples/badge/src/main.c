/* badge: prints a visitor's badge. A module in a wasm2c sandbox lays it out. */
#include <stdio.h>
#include <string.h>

#include "names.h"
#include "wasm-rt-impl.h"

#define NAME_MAX_BYTES 64

struct w2c_host {
    wasm_rt_memory_t *memory;
    char style[8];
    char door_code[16];
    char footer[16];
    int opens_vault;
};

void w2c_host_print(struct w2c_host *host, u32 at, u32 length)
{
    const u8 *text = host->memory->data + at;
    u32 i;

    if (at + length > host->memory->size)
        return;
    for (i = 0; i < length; i++)
        putchar(text[i] == '\033' ? '?' : text[i]);
}

void w2c_host_get_style(struct w2c_host *host, u32 to, u32 length)
{
    memcpy(host->memory->data + to, host->style, length);
}

void w2c_host_set_footer(struct w2c_host *host, u32 at, u32 length)
{
    const u8 *text = host->memory->data + at;

    memcpy(host->footer, text, length);
}

int main(int argc, char **argv)
{
    static const char rule[] = "------------------------------------------------------------------------";
    struct w2c_host host = {NULL, "| ", "door-4711", "", 0};
    w2c_layout layout;
    u32 name, title, width;

    if (argc != 2 || strlen(argv[1]) > NAME_MAX_BYTES) {
        fputs("usage: badge NAME\n", stderr);
        return 2;
    }
    wasm_rt_init();
    if (wasm_rt_impl_try() != WASM_RT_TRAP_NONE) {
        fputs("badge: the module has trapped\n", stderr);
        return 1;
    }
    host.memory = w2c_layout_memory(&layout);
    wasm2c_layout_instantiate(&layout, &host);

    title = w2c_layout_title(&layout);
    puts((const char *)host.memory->data + title);
    name = w2c_layout_name_buffer(&layout);
    memcpy(host.memory->data + name, argv[1], strlen(argv[1]));
    w2c_layout_draw(&layout, (u32)strlen(argv[1]));
    width = w2c_layout_width(&layout);
    fwrite(rule, 1, width, stdout);
    printf("\n%.16s\n%s\n", host.footer, host.opens_vault ? "All areas" : "Lobby only");

    wasm2c_layout_free(&layout);
    wasm_rt_free();
    return 0;
}
