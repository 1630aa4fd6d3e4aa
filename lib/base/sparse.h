/* Reading and writing files with holes. gVisor does not say where a file's holes are, so zeros stand for
 * them. These return -1 with errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Whether it takes less room than its size. Under gVisor no file seems to. */
bool sparse_has_holes(const struct stat *info);

/* Fills the buffer as read_full() does, but first passes over buffers that would hold only zeros, and says in
 * `hole` how many bytes those were. It passes over a bounded number, so a full buffer may be zeros too. */
ssize_t sparse_read(int fd, void *buffer, size_t size, uint64_t *hole);

/* How far a new, empty file has been written. Starts as zero. */
struct sparse_end {
    uint64_t size;
    uint64_t written; /* the descriptor's offset; a hole follows, up to `size` */
};

/* Appends `hole` zeros and then the data, of which whole blocks of zeros become holes too. */
int sparse_append(int fd, struct sparse_end *end, uint64_t hole, const void *data, size_t size);
/* After the last append. */
int sparse_finish(int fd, const struct sparse_end *end);
