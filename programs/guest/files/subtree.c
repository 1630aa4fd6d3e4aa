#include "programs/guest/files/subtree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/sparse.h"
#include "programs/guest/files/write.h"

enum {
    DEEPEST_DELETE = 128, /* in one descent */
    DEEPEST_COPY = 2048,  /* no path that a program can name has more */
    COPY_CHUNK = 1 << 20,
};

/* Opens a folder and reads its names, or returns -1 with errno. */
static int open_folder(int dir, const char *name, struct strv *names)
{
    autoclose int folder = open_real_folder(dir, name);
    return folder < 0 || list_folder(folder, ".", names) < 0 ? -1 : take_fd(&folder);
}

/* The uppermost folder that is being deleted. A folder that lies too deep is moved up into it and gets its
 * turn there, so that depth costs neither descriptors nor stack. */
struct top {
    int folder;
    struct strv *names; /* in it */
};

static int hoist(const struct top *top, int dir, const char *name)
{
    char new_name[TEMPORARY_NAME_SIZE];
    temporary_name(new_name);
    if (renameat(dir, name, top->folder, new_name) < 0)
        return errno;
    strv_add(top->names, new_name);
    return 0;
}

static int delete_entry(const struct top *top, int dir, const char *name, int depth)
{
    if (unlinkat(dir, name, 0) == 0)
        return 0;
    if (errno != EISDIR)
        return errno;
    if (top && depth >= DEEPEST_DELETE)
        return unlinkat(dir, name, AT_REMOVEDIR) == 0 ? 0 : hoist(top, dir, name);
    autostrv struct strv names = {0};
    autoclose int folder = open_folder(dir, name, &names);
    int failure = folder < 0 ? errno : 0;
    const struct top here = {folder, &names};
    for (size_t i = 0; folder >= 0 && i < names.count; i++) {
        int code = delete_entry(top ? top : &here, folder, names.items[i], depth + 1);
        failure = failure || code == ENOENT ? failure : code;
    }
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 ? 0 : failure ? failure : errno;
}

int subtree_delete(int dir, const char *name)
{
    return delete_entry(NULL, dir, name, 0);
}

static int copy_content(int source, int copy, const struct stat *info)
{
    ssize_t length = 0;
    if (!sparse_has_holes(info)) {
        while ((length = sendfile(copy, source, NULL, 1 << 24)) > 0)
            continue;
        return length < 0 ? errno : 0;
    }
    autofree char *buffer = xmalloc(COPY_CHUNK);
    struct sparse_end end = {0};
    do {
        uint64_t hole = 0;
        length = sparse_read(source, buffer, COPY_CHUNK, &hole);
        if (length < 0 || sparse_append(copy, &end, hole, buffer, (size_t)length) < 0)
            return errno;
    } while (length == COPY_CHUNK);
    return sparse_finish(copy, &end) < 0 ? errno : 0;
}

/* `inodes` is a folder in which each copied file that has several names has one more, made of its inode. */
static int copy_entry(int inodes, int from, const char *name, int to, const char *new_name, int depth)
{
    struct stat info;
    if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    const struct timespec times[] = {info.st_atim, info.st_mtim};
    if (S_ISLNK(info.st_mode)) {
        autofree char *target = read_link(from, name);
        return !target || symlinkat(target, to, new_name) < 0 ||
                       utimensat(to, new_name, times, AT_SYMLINK_NOFOLLOW) < 0
                   ? errno
                   : 0;
    }
    bool is_folder = S_ISDIR(info.st_mode);
    if (!is_folder && !S_ISREG(info.st_mode))
        return EXDEV;
    if (depth == DEEPEST_COPY)
        return ENAMETOOLONG;
    autofree char *inode = !is_folder && info.st_nlink > 1
                               ? xformat("%jx-%jx", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino)
                               : NULL;
    if (inode && linkat(inodes, inode, to, new_name, 0) == 0)
        return 0;

    autostrv struct strv names = {0};
    autoclose int source = is_folder ? open_folder(from, name, &names)
                                     : openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0 || (is_folder && mkdirat(to, new_name, 0700) < 0))
        return errno;
    autoclose int copy = is_folder ? open_real_folder(to, new_name)
                                   : openat(to, new_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0 || (inode && linkat(to, new_name, inodes, inode, 0) < 0))
        return errno;
    int code = is_folder ? 0 : copy_content(source, copy, &info);
    for (size_t i = 0; i < names.count && !code; i++)
        code = copy_entry(inodes, source, names.items[i], copy, names.items[i], depth + 1);
    if (!code && (fchmod(copy, info.st_mode & ALLPERMS) < 0 || futimens(copy, times) < 0))
        return errno;
    return code;
}

int subtree_copy(int from, const char *name, int to, const char *new_name)
{
    char inodes_name[TEMPORARY_NAME_SIZE];
    temporary_name(inodes_name);
    if (mkdirat(to, inodes_name, 0700) < 0)
        return errno;
    autoclose int inodes = open_real_folder(to, inodes_name);
    int code = inodes < 0 ? errno : copy_entry(inodes, from, name, to, new_name, 0);
    subtree_delete(to, inodes_name);
    return code;
}
