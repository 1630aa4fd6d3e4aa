/* Reads the cgroup file system. A "folder" is a cgroup's absolute path in it. */
#pragma once

#include <stdbool.h>

#define CGROUPFS "/sys/fs/cgroup"

/* Whether `folder` is in a hierarchy of version 2 (`unified`), or of version 1. */
bool cgroupfs_is_mounted(const char *folder, bool unified);
/* One of a cgroup's files, or NULL. */
char *cgroupfs_read(const char *folder, const char *name);
/* Whether that file has `word` among its words. */
bool cgroupfs_lists(const char *folder, const char *name, const char *word);
bool cgroupfs_has(const char *folder, const char *name);

/* The folder of a cgroup's path, such as "/a/b", on v2. NULL when the path has "..". */
char *cgroupfs_folder(const char *path);
/* The folder of this process on v2. NULL when that is outside our cgroup namespace. */
char *cgroupfs_own_folder(void);
