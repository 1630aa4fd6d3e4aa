/* The arguments of the programs that only an allocator starts. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

/* It has one of the targets, or both lists. */
struct flag {
    const char *name;
    bool *toggle;
    const char **text;
    uint64_t *number;
    struct strv *list;
    struct strv *second_list;
};

/* `flags` ends with a NULL name. It copies the values. */
int flags_parse(const struct flag *flags, char **argv, struct error *err);
