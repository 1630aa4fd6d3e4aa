/* A guest in a container that it cannot mount in, such as a pod's. Volumes take the place of --build-root,
 * and it runs three times:
 *
 *   --install PATH   in warmcell's image: copies the shim, which holds the guest too, into a volume
 *   --prepare DIR    in the sandbox's image: fills DIR, which will be /etc, and the SRC of each --bind, which
 *                    will be the file root DST
 *   --container      in that image, with the volumes in their places: serves */
#pragma once

#include "programs/guest/settings.h"

int container_install(const char *path, struct error *err);
int container_prepare(const struct settings *settings, struct error *err);
/* Takes the image's variables, shuts out user namespaces, and lets SIGTERM end the sandbox. */
int container_enter(struct settings *settings, struct error *err);
