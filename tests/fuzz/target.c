#include "tests/fuzz/target.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const char *input_file(const uint8_t *data, size_t size)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0)
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd = memfd_create("input", MFD_CLOEXEC));
    int emptied = ftruncate(fd, 0);
    ssize_t written = pwrite(fd, data, size, 0);
    assert(emptied == 0 && written == (ssize_t)size);
    return path;
}
