/* Which content of an image store is still needed, and removing the rest.
 *
 * A pin is a file and no lock, since a sandbox may outlive every process of warmcell. One that nobody removed
 * lapses when the host reboots, or when the sandbox's folder is gone. */
#pragma once

#include "lib/image/store.h"

/* Keeps `content` for a sandbox, whose `folder` exists already, and goes only when the sandbox has. */
int image_pin(const struct image_store *store, const char *content, const char *sandbox, const char *folder,
              struct error *err);
/* Whether the sandbox had a pin in the store at `path`. */
bool image_unpin(const char *path, const char *sandbox);

/* Removes the content that nothing needs, also that of an add which was killed. The caller must not have the
 * store open. */
int image_sweep(const char *path, struct error *err);
