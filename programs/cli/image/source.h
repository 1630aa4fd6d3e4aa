/* The SOURCE of `image add`, as a user types it. */
#pragma once

#include "lib/base/error.h"

struct source {
    const char *transport; /* skopeo's, with its colon; NULL for an archive of either kind */
    char *path;            /* absolute; NULL for a source that is no file */
    char *reference;       /* which image of that file or transport; may be NULL with a path */
    bool is_guess;         /* it is no file, and so was taken for an image in a registry */
};

#define TRANSPORT_REGISTRY "docker://"
#define TRANSPORT_DOCKER_ARCHIVE "docker-archive:"
#define TRANSPORT_OCI_ARCHIVE "oci-archive:"
#define TRANSPORT_OCI "oci:"

int source_parse(struct source *source, const char *text, struct error *err);
void source_clear(struct source *source);
bool source_is_on_loopback(const struct source *source);
/* With `path` in place of its own. */
NEVER_NULL char *source_format(const struct source *source, const char *transport, const char *path);
