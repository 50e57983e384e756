app: $(wildcard src/*.c) libbox.so
	$(CC) $(CFLAGS) -o $@ $(wildcard src/*.c) -L. -lbox -Wl,-rpath,'$$ORIGIN' $(LDFLAGS)

libbox.so: lib/box.c
	$(CC) $(CFLAGS) -shared -fPIC -pthread -o $@ lib/box.c $(LDFLAGS)
