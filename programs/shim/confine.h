/* What the shim gives up before it reads a byte from the guest or a client. */
#pragma once

#include "lib/base/error.h"

enum shim_place {
    SHIM_BESIDE, /* on the host */
    SHIM_INSIDE, /* the first process of the sandbox */
};

/* Before the event loop is made, which would otherwise take an io_uring that no filter can see into. */
int confine_early(struct error *err);
/* No capabilities, a limit on memory, and only the system calls that move bytes between the descriptors that
 * it has. On the host, root also becomes a user that no other process is. */
int confine_shim(enum shim_place place, struct error *err);
/* Only reading, waiting for its child, and signalling through a pidfd that it has. */
int confine_signaller(struct error *err);
