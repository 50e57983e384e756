CFLAGS ?= -O2 -g -Wall -Wextra
LIBCARD = libcard/card.c

greet: src/main.c src/arena.c $(LIBCARD) $(wildcard src/*.h libcard/*.h)
	$(CC) -Isrc -Ilibcard $(CPPFLAGS) $(CFLAGS) -o $@ src/main.c src/arena.c $(LIBCARD) $(LDFLAGS)

check: greet
	./greet Ada | grep -x 'Hello, Ada'

clean:
	rm -f greet

.PHONY: check clean
