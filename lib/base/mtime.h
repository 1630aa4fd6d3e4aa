/* Modification times as the wire has them: nanoseconds since the Unix epoch. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

/* A time before 1678 or after 2262 gives the nearest one that fits. */
int64_t mtime_of(const struct stat *info);
/* Of `name` in the folder `fd`, which is not followed if it is a symlink; or with NULL, of `fd` itself.
 * Returns -1 with errno. */
int mtime_set(int fd, const char *name, int64_t mtime);
