/* Makes an unpacked image harmless on the host, and usable by a sandbox's commands. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* Afterwards there are only files, folders and symlinks, with no setuid or setgid bit and no privileged
 * attribute. `size` grows by the space that they take. Nothing else may change the tree meanwhile. */
int tidy_root(const char *root, int64_t *size, struct error *err);
