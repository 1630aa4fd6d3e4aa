/* What warmcell takes from an image's manifest and config. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"

struct manifest {
    char *digest;
    char *platform; /* such as "linux/amd64" */
    struct strv env;
};

/* From an OCI layout with one image, which skopeo has written. */
int manifest_read(struct manifest *manifest, const char *layout, struct error *err);
void manifest_clear(struct manifest *manifest);
/* Whether the image is known to be for another kind of machine. */
bool manifest_is_foreign(const struct manifest *manifest);
