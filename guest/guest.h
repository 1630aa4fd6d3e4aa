/* The state of the guest's server. Only the loop's thread changes it. */
#pragma once

#include <uv.h>

#include "guest/commands/keepers.h"
#include "guest/files/resolve.h"
#include "guest/fuse.h"

struct guest {
    const struct settings *settings;
    uv_loop_t loop;
    struct fuse fuse;
    struct roots roots;

    struct keepers keepers;
    struct strv env;
    const char *shell; /* NULL when the image has none */
    int null;          /* /dev/null */
    unsigned running;
    uint64_t last_order;
};
