#include "../lib/pix.h"

int
run (void)
{
  struct image *image = pix_open ();

  if (getenv ("PIX_OFF"))
    {
      puts ("off");
      return -1;
    }
  if (!getenv ("PIX_QUIET"))
    printf ("%d\n", image->width);
  return 0;
}
