struct image {
    int row;
};

void pix_choose(int index);
int pix_index(void);
const char *pix_title(void);
const char *pix_error(void);
void pix_fill(struct image *image);
