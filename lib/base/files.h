/* Whole-file and whole-tree operations. Functions with no `err` return -1 and set errno. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

/* These also wait on a descriptor that is non-blocking. read_full() stops short only at the end of file. */
int write_all(int fd, const void *data, size_t size);
ssize_t read_full(int fd, void *buffer, size_t size);

/* Everything up to the end of file, with a NUL added. NULL with EFBIG beyond `limit`. `size` may be NULL. */
char *read_to_end(int fd, size_t limit, size_t *size);
char *read_file(const char *path, size_t limit, size_t *size);

/* Writes to a file that exists, such as a kernel setting, in one call. */
PRINTF(2, 3) int write_setting(const char *path, const char *format, ...);
/* Creates or replaces a file, atomically. */
int replace_file(const char *path, const void *data, size_t size, mode_t mode, struct error *err);

/* `mkdir -p`. The folders that it makes get exactly `mode`, whatever the umask. */
int make_folders(const char *path, mode_t mode, struct error *err);
/* `rm -rf`. It follows no symlink and stays on one file system. A path that is missing is no error. */
int remove_tree(const char *path, struct error *err);
/* Adds the names in a folder, without "." and "..", and sorts the list. */
int list_folder(int dir, const char *path, struct strv *names);
/* Opens a folder for reading, and never a symlink to one. */
int open_real_folder(int dir, const char *name);
/* The target of a symlink, or NULL. */
char *read_link(int dir, const char *path);
