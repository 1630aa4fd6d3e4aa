/* Ways around faults of a runtime, which its allocator asks for. They hold for all that the caller starts. */
#pragma once

#include "base/error.h"

/* Makes lgetxattr() say "not supported". runsc 20240729 answers EBADF for a symlink of the host's, and `ls
 * -l` then prints an error for each one. */
int quirk_disable_lgetxattr(struct error *err);
