CFLAGS ?= -O2 -g -Wall -Wextra
WASM_CC ?= $(shell command -v clang-19 || echo clang)
WABT ?= /usr
RUNTIME = $(WABT)/share/wabt/wasm2c
MODULE = layout/layout.c
EXPORTS = name_buffer draw width title

badge: src/main.c $(wildcard src/*.h) generated/layout.o generated/runtime.a
	$(CC) -Igenerated -I$(WABT)/include -isystem $(RUNTIME) $(CPPFLAGS) $(CFLAGS) -o $@ src/main.c generated/layout.o generated/runtime.a $(LDFLAGS) -lm

generated/layout.wasm: $(MODULE)
	mkdir -p generated
	$(WASM_CC) --target=wasm32 -O2 -nostdlib -fno-builtin -Wl,--no-entry $(EXPORTS:%=-Wl,--export=%) -o $@ $(MODULE)

generated/layout.c: generated/layout.wasm
	$(WABT)/bin/wasm2c -n layout -o $@ $<

generated/layout.o: generated/layout.c
	$(CC) -I$(WABT)/include $(CFLAGS) -w -c -o $@ $<

generated/runtime.a:
	mkdir -p generated
	cd generated && $(CC) -I$(WABT)/include $(CFLAGS) -w -c $(RUNTIME)/wasm-rt*.c && $(AR) rc runtime.a wasm-rt*.o

check: badge
	./badge Ada | grep -x '| Ada |'

clean:
	rm -rf badge generated

.PHONY: check clean
