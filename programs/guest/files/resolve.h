/* The one way to reach a client's path. It goes one name at a time under a folder's descriptor, and follows
 * ".." and symlinks itself, so that neither can lead out of the file roots, even if a command swaps one in
 * meanwhile. (gVisor has no openat2.) */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "lib/rpc/methods.h"
#include "programs/guest/settings.h"

struct roots {
    const struct strv *paths; /* the workdir first */
    int *descriptors;
    const char *home; /* for "~" */
};

int roots_open(struct roots *roots, const struct settings *settings, struct error *err);

enum {
    RESOLVE_FOLLOW = 1, /* also a symlink that is the last name */
    RESOLVE_MAKE_PARENTS = 2,
};

/* Where a path leads: `name`, which need not exist, in the folder `dir`. Use them only in calls that do not
 * follow a symlink. Start with LOCATION_INIT, and keep it across the paths of a batch: the next file of the
 * same folder then costs no walk, and one of the folder beside it a single step. */
struct location {
    int dir;
    int parent;              /* of `dir`, or -1 */
    char name[NAME_MAX + 1]; /* "." for the folder itself */
    char folder[PATH_MAX];   /* the absolute path of `dir`, with no symlink in it */
};

#define LOCATION_INIT \
    { \
        .dir = -1, .parent = -1 \
    }
#define autolocation __attribute__((cleanup(location_clear)))

/* Makes a client's path absolute: it starts at the workdir, or with "~" at the home. */
NEVER_NULL char *roots_absolute(const struct roots *roots, const char *path);
/* The error does not name the path. */
int resolve(const struct roots *roots, const char *path, int flags, struct location *location,
            struct error *err);
int resolve_bytes(const struct roots *roots, ProtobufCBinaryData path, int flags, struct location *location,
                  struct error *err);
void location_clear(struct location *location);

/* Opens a regular file for reading, and never waits for anything else. ELOOP for a symlink. */
int open_regular(int dir, const char *name, struct stat *info, struct error *err);
/* The error for an entry of this type, which has no content. */
int refuse_irregular(mode_t type, struct error *err);
