#include "lib/base/mtime.h"

#include <fcntl.h>

enum {
    NANOSECONDS = 1000000000 /* in a second */
};

int64_t mtime_of(const struct stat *info)
{
    int64_t mtime = 0;
    if (__builtin_mul_overflow(info->st_mtim.tv_sec, NANOSECONDS, &mtime) ||
        __builtin_add_overflow(mtime, info->st_mtim.tv_nsec, &mtime))
        return info->st_mtim.tv_sec < 0 ? INT64_MIN : INT64_MAX;
    return mtime;
}

int mtime_set(int fd, const char *name, int64_t mtime)
{
    int64_t rest = mtime % NANOSECONDS;
    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT}, {mtime / NANOSECONDS - (rest < 0), rest < 0 ? rest + NANOSECONDS : rest}};
    return name ? utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW) : futimens(fd, times);
}
