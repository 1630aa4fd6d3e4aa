#include "lib/base/sparse.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/files.h"

enum {
    BLOCK = 4096,
    MOST_SKIPS = 64, /* so that a caller can soon be cancelled where holes must be read */
};

static bool is_zeros(const uint8_t *data, size_t size)
{
    return !data[0] && memcmp(data, data + 1, size - 1) == 0;
}

bool sparse_has_holes(const struct stat *info)
{
    return info->st_blocks < info->st_size / S_BLKSIZE;
}

/* Returns how far it has moved: not at all where the file system does not know its holes. */
static uint64_t seek_data(int fd)
{
    off_t here = lseek(fd, 0, SEEK_CUR);
    off_t data = here < 0 ? -1 : lseek(fd, here, SEEK_DATA);
    if (data < 0 && errno == ENXIO)
        data = lseek(fd, 0, SEEK_END);
    if (data >= 0 && data < here) /* the file has shrunk */
        lseek(fd, here, SEEK_SET);
    return data > here ? (uint64_t)(data - here) : 0;
}

ssize_t sparse_read(int fd, void *buffer, size_t size, uint64_t *hole)
{
    *hole = 0;
    for (int skips = 0;; skips++) {
        ssize_t length = read_full(fd, buffer, size);
        if (length != (ssize_t)size || skips == MOST_SKIPS || !is_zeros(buffer, size))
            return length;
        *hole += size + seek_data(fd);
    }
}

static int write_data(int fd, struct sparse_end *end, const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    if ((end->written != end->size && lseek(fd, (off_t)end->size, SEEK_SET) < 0) ||
        write_all(fd, data, size) < 0)
        return -1;
    end->written = end->size += size;
    return 0;
}

int sparse_append(int fd, struct sparse_end *end, uint64_t hole, const void *data, size_t size)
{
    if (hole > INT64_MAX - end->size || size > INT64_MAX - end->size - hole) {
        errno = EFBIG;
        return -1;
    }
    end->size += hole;
    if (!size)
        return 0;
    const uint8_t *bytes = data;
    size_t done = 0;
    for (size_t at = (BLOCK - end->size % BLOCK) % BLOCK; at + BLOCK <= size; at += BLOCK) {
        if (!is_zeros(bytes + at, BLOCK))
            continue;
        if (write_data(fd, end, bytes + done, at - done) < 0)
            return -1;
        end->size += BLOCK;
        done = at + BLOCK;
    }
    return write_data(fd, end, bytes + done, size - done);
}

int sparse_finish(int fd, const struct sparse_end *end)
{
    return end->written == end->size ? 0 : ftruncate(fd, (off_t)end->size);
}
