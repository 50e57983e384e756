CFLAGS ?= -O2 -g -Wall -Wextra
LIBPIX = libpix/pix.c
SOURCES = src/main.c src/preview.c src/log.c $(LIBPIX)

thumbnail: $(SOURCES) $(wildcard src/*.h libpix/*.h)
	$(CC) -Ilibpix $(CPPFLAGS) $(CFLAGS) -o $@ $(SOURCES) $(LDFLAGS)

check: thumbnail
	./thumbnail sample.pgm >sample.out
	diff sample.txt sample.out
	! ./thumbnail Makefile

clean:
	rm -f thumbnail sample.out

.PHONY: check clean
