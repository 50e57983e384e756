/* An index that counts up to a field of the library can leave its array.
 * Expected: still open */
/* ---- header ---- */
struct box_list { int count, values[4]; };
struct box_list *box_list(void);
/* ---- library ---- */

/* ---- host ---- */
static int at(struct box_list *list, int index) { return list->values[index]; }
int main(void)
{
    struct box_list *list = box_list();
    int sum = 0;

    for (int index = 0; index < list->count; index++)
        sum += at(list, index);
    return sum;
}
