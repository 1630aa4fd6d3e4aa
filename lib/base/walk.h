/* Visits all that is below a folder, sorted by the bytes of the paths. It goes from descriptor to descriptor
 * and follows no symlink, so it stays inside whatever happens to the tree meanwhile. */
#pragma once

#include <sys/stat.h>

enum {
    WALK_LONGEST_PATH = 16 << 10 /* a folder with such a path is not entered, and gets ENAMETOOLONG */
};

struct walk_entry {
    int dir;
    const char *name; /* in `dir` */
    const char *path; /* from the top */
    mode_t type;      /* of S_IFMT, when the folder was read */
    int error;        /* an errno, for a second visit to a folder that cannot be read */
};

enum walk_next {
    WALK_ON,
    WALK_PAST, /* not into this folder */
    WALK_STOP,
};

typedef enum walk_next walk_visitor(void *context, const struct walk_entry *entry);

/* Returns -1 with errno when the top, `name` in `dir`, cannot be read; and with ESTALE when a folder far
 * down was moved while the walk was in it, so that the way back is lost. */
int walk_tree(int dir, const char *name, walk_visitor *visit, void *context);
