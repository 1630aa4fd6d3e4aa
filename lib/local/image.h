/* How a local sandbox gets the image that `sandbox.image` names, from the store of `warmcell image`. These
 * block. */
#pragma once

#include "lib/base/error.h"
#include "lib/oci/layout.h"

/* Fails when there is no such image, unless an earlier manager left sandboxes, which must be taken over. */
int image_check(const struct warmcell_host *host, const char *name, struct error *err);
/* Completes a layout that has an image, and keeps today's content of that image for the sandbox. */
int image_acquire(struct layout *layout, const char *id, const char *folder, struct error *err);
/* For any sandbox that is gone. Content that was kept only for it is removed. */
void image_release(const struct warmcell_host *host, const char *id);
