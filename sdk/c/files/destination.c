#include "sdk/c/files/destination.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/random.h"

bool destination_admits(const char *path)
{
    for (size_t length = 0;; path += length + 1) {
        length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length) /* empty, "." or ".." */
            return false;
        if (!path[length])
            return true;
    }
}

static int open_folder(int dir, const char *name)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(dir, name, flags);
    if (fd >= 0 || errno != ENOENT || (mkdirat(dir, name, 0700) < 0 && errno != EEXIST))
        return fd;
    return openat(dir, name, flags);
}

/* Returns the last name, in `destination->parent`, or NULL. */
static const char *enter(struct destination *destination, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    autofree char *parent = xstrndup(path, (size_t)(name - path));
    if (destination->parent >= 0 && strcmp(parent, destination->parent_path) == 0)
        return name;

    close_at(&destination->parent);
    free(destination->parent_path);
    destination->parent_path = xstrdup(parent);
    autoclose int dir = fcntl(destination->top, F_DUPFD_CLOEXEC, 0);
    char *rest = NULL;
    for (const char *step = strtok_r(parent, "/", &rest); step && dir >= 0;
         step = strtok_r(NULL, "/", &rest)) {
        autoclose int above = dir;
        dir = open_folder(above, step);
    }
    destination->parent = take_fd(&dir);
    return destination->parent < 0 ? NULL : name;
}

int destination_folder(struct destination *destination, const char *path, mode_t mode)
{
    const char *name = enter(destination, path);
    autoclose int folder = name ? open_folder(destination->parent, name) : -1;
    return folder < 0 ? -1 : fchmodat(folder, ".", mode, 0);
}

static void name_draft(struct destination *destination)
{
    random_hex(stpcpy(destination->draft_name, ".warmcell-"), 16);
}

/* A device is never replaced, or a copy to /dev/null as root would remove that. */
static int put_in_place(struct destination *destination, const char *name)
{
    struct stat old;
    int dir = destination->parent;
    bool is_special = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(old.st_mode) &&
                      !S_ISLNK(old.st_mode) && !S_ISDIR(old.st_mode);
    if (!is_special && renameat(dir, destination->draft_name, dir, name) == 0)
        return 0;
    int code = is_special ? EEXIST : errno;
    unlinkat(dir, destination->draft_name, 0);
    errno = code;
    return -1;
}

int destination_symlink(struct destination *destination, const char *path, const char *target)
{
    const char *name = enter(destination, path);
    name_draft(destination);
    return !name || symlinkat(target, destination->parent, destination->draft_name) < 0
               ? -1
               : put_in_place(destination, name);
}

int destination_append(struct destination *destination, const char *path, const void *data, size_t size)
{
    if (destination->draft < 0 && enter(destination, path)) {
        name_draft(destination);
        destination->draft = openat(destination->parent, destination->draft_name,
                                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    return destination->draft < 0 ? -1 : write_all(destination->draft, data, size);
}

int destination_publish(struct destination *destination, const char *path, mode_t mode)
{
    const char *name = enter(destination, path);
    if (!name || fchmod(destination->draft, mode) < 0)
        return -1;
    if (close(take_fd(&destination->draft)) == 0)
        return put_in_place(destination, name);
    int code = errno; /* a network file system reports a full disk here */
    unlinkat(destination->parent, destination->draft_name, 0);
    errno = code;
    return -1;
}

void destination_discard(struct destination *destination)
{
    if (destination->draft >= 0)
        unlinkat(destination->parent, destination->draft_name, 0);
    close_at(&destination->draft);
}

void destination_close(struct destination *destination)
{
    destination_discard(destination);
    close_at(&destination->top);
    close_at(&destination->parent);
    free(destination->parent_path);
}
