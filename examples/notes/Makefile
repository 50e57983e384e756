CFLAGS ?= -O2 -g -Wall -Wextra

show: src/main.c libnote/note.c $(wildcard src/*.h libnote/*.h)
	$(CC) -Ilibnote $(CPPFLAGS) $(CFLAGS) -o $@ src/main.c libnote/note.c $(LDFLAGS)

check: show
	./show notes/week | grep -x Rest.

clean:
	rm -f show

.PHONY: check clean
