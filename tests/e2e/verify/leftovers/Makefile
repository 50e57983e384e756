app: src/app.o lib/pix.o
	$(CC) $(LDFLAGS) -o $@ $^
