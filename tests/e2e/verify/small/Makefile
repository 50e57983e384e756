app: src/app.c lib/pix.c
	$(CC) -DSLOTS=16 -o $@ $^ -pthread
