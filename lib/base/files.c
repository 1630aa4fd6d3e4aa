#include "lib/base/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/path.h"

static bool should_retry(int fd, short events)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (!should_retry(fd, POLLOUT))
            return -1;
    }
    return 0;
}

ssize_t read_full(int fd, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = read(fd, (char *)buffer + done, size - done);
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (!should_retry(fd, POLLIN))
            return -1;
    }
    return (ssize_t)done;
}

char *read_to_end(int fd, size_t limit, size_t *size)
{
    autofree char *text = NULL;
    size_t length = 0;
    for (size_t capacity = 4096;; capacity *= 2) {
        text = xrealloc(text, capacity + 1, 1);
        ssize_t got = read_full(fd, text + length, capacity - length);
        if (got < 0)
            return NULL;
        length += (size_t)got;
        if (length > limit) {
            errno = EFBIG;
            return NULL;
        }
        if (length < capacity)
            break;
    }
    text[length] = '\0';
    if (size)
        *size = length;
    return TAKE(text);
}

char *read_file(const char *path, size_t limit, size_t *size)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? NULL : read_to_end(fd, limit, size);
}

int write_setting(const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *text = xvformat(format, arguments);
    va_end(arguments);

    autoclose int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

int replace_file(const char *path, const void *data, size_t size, mode_t mode, struct error *err)
{
    autofree char *temporary = xformat("%s.XXXXXX", path);
    autoclose int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot create %s", path);
    if (fchmod(fd, mode) < 0 || write_all(fd, data, size) < 0 || rename(temporary, path) < 0) {
        int result = error_errno(err, "cannot write %s", path);
        unlink(temporary);
        return result;
    }
    return 0;
}

int make_folders(const char *path, mode_t mode, struct error *err)
{
    struct stat info;
    if (stat(path, &info) == 0)
        return S_ISDIR(info.st_mode) ? 0 : error_set(err, ENOTDIR, "%s is not a folder", path);

    autofree char *parent = path_parent(path);
    if (errno == ENOENT && strcmp(parent, path) != 0 && make_folders(parent, mode, err) < 0)
        return error_result(err);
    if (mkdir(path, mode) < 0)
        return errno == EEXIST ? 0 : error_errno(err, "cannot create the folder %s", path);
    if (chmod(path, mode) < 0)
        return error_errno(err, "cannot set the mode of %s", path);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *position)
{
    (void)info, (void)type, (void)position;
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int remove_tree(const char *path, struct error *err)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", path);
    return 0;
}

int list_folder(int dir, const char *path, struct strv *names)
{
    autoclose int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    autodir DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return -1;
    take_fd(&fd);

    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            break;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            strv_add(names, entry->d_name);
    }
    if (errno)
        return -1;
    strv_sort(names);
    return 0;
}

/* Not with O_DIRECTORY, beside which gVisor ignores O_NOFOLLOW, unless O_PATH is set too. */
int open_real_folder(int dir, const char *name)
{
    struct stat info;
    autoclose int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 ? errno != ELOOP : fstat(fd, &info) < 0)
        return -1;
    errno = ENOTDIR;
    return fd >= 0 && S_ISDIR(info.st_mode) ? take_fd(&fd) : -1;
}

char *read_link(int dir, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(dir, path, target, sizeof target);
    return length < 0 ? NULL : xstrndup(target, (size_t)length);
}
