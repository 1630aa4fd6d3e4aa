#include "programs/sim/times.h"

void times_add(struct times *list, int64_t time)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity ? 2 * list->capacity : 256;
        list->items = xrealloc(list->items, list->capacity, sizeof *list->items);
    }
    list->items[list->count++] = time;
}

int by_time(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void times_sort(struct times *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_time);
}

void times_clear(struct times *list)
{
    free(list->items);
    *list = (struct times){0};
}
