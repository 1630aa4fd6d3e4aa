#include "sdk/c/files/hard_links.h"

#include "lib/base/tree.h"

struct first_name {
    struct file_identity identity;
    uint64_t index;
};

static int by_identity(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct file_identity));
}

uint64_t hard_links_first(void **table, struct file_identity identity, uint64_t index)
{
    struct first_name *first = tree_find(table, &identity, by_identity);
    if (first)
        return first->index;
    first = xmalloc(sizeof *first);
    *first = (struct first_name){identity, index};
    tree_add(table, first, by_identity);
    return index;
}

void hard_links_clear(void **table)
{
    tdestroy(take_at(table), free);
}
