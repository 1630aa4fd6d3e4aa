/* The local folder that a download writes into. Every path is from a guest, so it goes one name at a time
 * from the folder's descriptor, and follows no symlink: not one that the guest has sent, nor one that was
 * there. It remembers what it has added, so that a download that breaks off can take that back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct destination;

/* Whether a path is relative, and has only plain names. The functions below take no other, but for "" as the
 * folder itself. */
bool destination_admits(const char *path);

/* For a tree, `local` is the folder, which is made if it is missing. For a file, its parent is. NULL with
 * errno.
 */
struct destination *destination_open(const char *local, bool is_tree);
bool destination_made_top(const struct destination *destination);
/* Unless it is to `keep` what it has added, it removes that. What it has replaced stays. Accepts NULL. */
void destination_close(struct destination *destination, bool keep);

/* These make missing parents, and return -1 with errno. A file or a link replaces what is there, at once. */
int destination_folder(struct destination *destination, const char *path, mode_t mode);
int destination_folder_time(struct destination *destination, const char *path, int64_t mtime);
int destination_symlink(struct destination *destination, const char *path, const char *target, int64_t mtime);
/* `first` is a file that was published. */
int destination_hard_link(struct destination *destination, const char *path, const char *first);
/* One file at a time is a draft, from its first append until it is published or discarded. Blocks of zeros
 * become holes. */
int destination_append(struct destination *destination, const char *path, uint64_t hole, const void *data,
                       size_t size);
int destination_publish(struct destination *destination, const char *path, mode_t mode, int64_t mtime);
/* Accepts NULL. */
void destination_discard(struct destination *destination);
