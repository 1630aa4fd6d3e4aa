/* runsc's read-only mounts are read-only only in the eyes of gVisor's kernel: on the host it binds them
 * writable. With directfs that kernel opens the host's files itself, so the host's kernel must refuse writes
 * too. */
#pragma once

#include "lib/base/error.h"
#include "lib/oci/layout.h"

/* [as root, on a thread that is never used for anything else] Gives the thread, and so the runtime that it
 * starts, a mount namespace of its own. Whatever the runtime mounts then goes with it. */
int enter_own_mounts(struct error *err);
/* [after that] Replaces each source of the layout with a read-only mount of it in `folder`. */
int make_sources_read_only(struct layout *layout, const char *folder, struct error *err);
