/* Sets of the caller's structs on tsearch(3), whose cost no choice of keys can raise. A tree is a `void *`
 * that starts as NULL, and an item is the address of a key inside its struct; CONTAINER_OF leads back. */
#pragma once

#include <search.h>
#include <stdint.h>
#include <string.h>

#include "lib/base/memory.h"

typedef int tree_order(const void *left, const void *right);

/* For a key that is a uint64_t. */
static inline int by_number(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* For a key that is a char array. */
static inline int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* For a key that is a char pointer. */
static inline int by_text_pointer(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static inline void tree_add(void **tree, const void *item, tree_order *order)
{
    if (!tsearch(item, tree, order))
        abort();
}

static inline void tree_remove(void **tree, const void *item, tree_order *order)
{
    tdelete(item, tree, order);
}

static inline void *tree_find(void *const *tree, const void *key, tree_order *order)
{
    void **node = tfind(key, tree, order);
    return node ? *node : NULL;
}

/* Any item, or NULL when the tree is empty. */
static inline void *tree_any(void *const *tree)
{
    return *tree ? *(void **)*tree : NULL;
}

static inline void tree_keep_item(void *item)
{
    (void)item;
}

/* Empties it, and leaves the items alone. */
static inline void tree_clear(void **tree)
{
    tdestroy(take_at(tree), tree_keep_item);
}
