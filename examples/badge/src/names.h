/* wabt 1.0.32 names a module's functions in another way than later releases do. */
#include "wasm-rt.h"

#ifdef WASM_RT_MEMCHECK_SIGNAL_HANDLER
#define Z_host_instance_t w2c_host
#define w2c_host_print Z_hostZ_print
#define w2c_host_get_style Z_hostZ_get_style
#define w2c_host_set_footer Z_hostZ_set_footer
#define w2c_layout Z_layout_instance_t
#define w2c_layout_memory Z_layoutZ_memory
#define w2c_layout_name_buffer Z_layoutZ_name_buffer
#define w2c_layout_draw Z_layoutZ_draw
#define w2c_layout_width Z_layoutZ_width
#define w2c_layout_title Z_layoutZ_title
#define wasm2c_layout_instantiate(module, host) (Z_layout_init_module(), Z_layout_instantiate(module, host))
#define wasm2c_layout_free Z_layout_free
#endif

#include "layout.h"
