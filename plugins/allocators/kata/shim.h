/* The program to which containerd hands a container, and how well it isolates one. */
#pragma once

#include <warmcell/allocator.h>

#include "lib/base/error.h"

struct shim {
    const char *runtime; /* containerd's name for it, or its path */
    uint32_t isolation;
    char *description;
};

/* Fails unless containerd listens and has that shim. It makes no gRPC call, since the program may yet fork.
 */
int shim_find(struct shim *shim, const struct warmcell_host *host, const char *socket, const char *runtime,
              struct error *err);
