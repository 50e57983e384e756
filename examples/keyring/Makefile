CFLAGS ?= -O2 -g -Wall -Wextra

sign: src/main.c libring.so
	$(CC) -Iring $(CPPFLAGS) $(CFLAGS) -o $@ src/main.c $(LDFLAGS) -L. -lring -Wl,-rpath,'$$ORIGIN'

libring.so: ring/ring.c $(wildcard ring/*.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC -o $@ ring/ring.c $(LDFLAGS)

check: sign
	./sign hello <passphrase.txt | grep -x "aed8de4f  hello"

clean:
	rm -f sign libring.so

.PHONY: check clean
