/* Opens a shared object that will run with the manager's rights. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

struct library {
    void *handle;
    int copy;        /* the memfd that was loaded */
    uint64_t digest; /* of the file */
};

/* Refuses a file that others can change. It loads a private copy, because glibc hands back old code for a
 * path or an inode that it has seen, and because a file that is rebuilt in place would change under running
 * code. */
int library_open(struct library *library, const char *path, struct error *err);
void library_close(struct library *library);
