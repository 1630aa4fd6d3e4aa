/* Finds the names that one file has in a tree. A table is a `void *` that starts as NULL. */
#pragma once

#include <stdint.h>

/* Equal for all names of one file. */
struct file_identity {
    uint64_t parts[3];
};

/* The index that was given with the first name of this file. For a first name, that is `index` itself. */
uint64_t hard_links_first(void **table, struct file_identity identity, uint64_t index);
void hard_links_clear(void **table);
