/* What runsc inherits from whoever starts it: a mount namespace of its own, and what is changed in there.
 *
 * runsc's read-only mounts are read-only only in the eyes of gVisor's kernel: on the host it binds them
 * writable. With directfs that kernel opens the host's files itself, so the host's kernel must refuse writes
 * too. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"

struct surroundings {
    const char *folder;    /* the sandbox's own */
    struct strv read_only; /* each is mounted at its surroundings_mount_point() */
    /* Releases up to 2024 take /proc/sys/net/core/rmem_default as the sign of the host's own network
     * namespace, and refuse to run there. Recent kernels have it in every namespace. */
    bool hides_core_settings;
    /* Releases up to 2024 call fgetxattr() on a symlink of the host's, which fails with EBADF, and `ls -l`
     * then prints an error for each. A filter inside would cost every fork a millisecond, so runsc itself
     * gets one. */
    bool hides_attributes;
};

NEVER_NULL char *surroundings_mount_point(const struct surroundings *surroundings, size_t index);

/* [with CAP_SYS_ADMIN, on a thread that is never used for anything else] Gives the thread a mount namespace
 * of its own. Whatever runsc mounts then goes with it. */
int surroundings_enter_mounts(struct error *err);
/* [after that] */
int surroundings_arrange(const struct surroundings *surroundings, struct error *err);
