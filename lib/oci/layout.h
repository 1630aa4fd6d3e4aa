/* What a local runtime mounts for the guest, and the guest's argv. From these pieces the guest puts together
 * the root that commands see; none of the paths below is visible to them. */
#pragma once

#include <warmcell/allocator.h>

#include "lib/base/strv.h"

#define LAYOUT_HOSTNAME "sandbox"
#define LAYOUT_STAGING "/staging" /* an empty folder */

/* Where a runtime that has an image as the root puts all else: below a folder that commands cannot enter. */
#define LAYOUT_IN_IMAGE "/.warmcell/guest"

/* What the guest needs to build the root. It drops most of them before it serves anyone. */
extern const char *const layout_capabilities[];

struct layout {
    const char *prefix;  /* of LAYOUT_STAGING and the targets; a runtime may set it before layout_make() */
    bool has_shim;       /* the shim is inside, and is reached over TCP; a runtime may set this too */
    struct strv sources; /* on the host, each to mount read-only */
    struct strv targets;
    struct strv argv; /* the runtime may add to it */
    char *network;    /* the path of a namespace; NULL for one with only loopback */
    struct strv addresses;
    char *image; /* the name of one that layout_show_image() has to add, or NULL */
};

/* The runtime also provides /proc and /dev, and --secret for a shim. */
void layout_make(struct layout *layout, const struct warmcell_sandbox_spec *spec);
/* `rootfs` is NULL when the runtime makes the image the guest's first root. */
void layout_show_image(struct layout *layout, const char *rootfs, const struct strv *env);
/* Has the runtime mount one more of the host's files. Returns where the guest finds it. */
const char *layout_add_source(struct layout *layout, const char *source);
void layout_clear(struct layout *layout);
