#include "programs/cli/image/tidy.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

/* Where umoci notes the owner that a file has in the image: a protobuf message whose first field is the user.
 * For root there is no note, or that field is 2^32 - 1. */
#define OWNER_NOTE "user.rootlesscontainers"
#define OWNER_IS_ROOT "\x08\xff\xff\xff\xff\x0f"

static bool belongs_to_root(const char *path)
{
    char note[32] = "";
    return lgetxattr(path, OWNER_NOTE, note, sizeof note - 1) <= 0 || note[0] != OWNER_IS_ROOT[0] ||
           text_after(note, OWNER_IS_ROOT);
}

/* File capabilities, ACLs and overlayfs's marks. A security module's label is the host's own. */
static int drop_attributes(const char *path)
{
    static char names[XATTR_LIST_MAX];
    ssize_t size = llistxattr(path, names, sizeof names);
    if (size < 0)
        return errno == ENOTSUP ? 0 : -1;
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        if ((strcmp(name, "security.capability") == 0 || text_after(name, "trusted.") ||
             text_after(name, "system.posix_acl_")) &&
            lremovexattr(path, name) < 0)
            return -1;
    return 0;
}

/* In a sandbox all files are root's. Commands stand in for the image's other users, and read what they can.
 */
static int set_mode(const char *path, mode_t before)
{
    mode_t mode = (before & (S_ISVTX | ACCESSPERMS)) | (S_ISDIR(before) ? S_IRWXU : S_IRUSR);
    if (mode != (before & ALLPERMS) && chmod(path, mode) < 0)
        return -1;
    mode_t owners = before & (S_IRUSR | S_IXUSR);
    mode_t shared = mode | owners >> 3 | owners >> 6;
    return shared == mode || belongs_to_root(path) ? 0 : chmod(path, shared);
}

static int tidy(const char *path, int64_t *size, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return error_errno(err, "cannot read %s", path);
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return unlink(path) < 0 ? error_errno(err, "cannot remove %s", path) : 0;
    *size += info.st_blocks * S_BLKSIZE / (S_ISDIR(info.st_mode) ? 1 : (int64_t)info.st_nlink);
    if ((!S_ISLNK(info.st_mode) && set_mode(path, info.st_mode) < 0) || drop_attributes(path) < 0)
        return error_errno(err, "cannot set the mode of %s", path);

    autostrv struct strv names = {0};
    if (S_ISDIR(info.st_mode) && list_folder(AT_FDCWD, path, &names) < 0)
        return error_errno(err, "cannot read %s", path);
    for (size_t i = 0; i < names.count; i++) {
        autofree char *inner = path_join(path, names.items[i]);
        if (tidy(inner, size, err) < 0)
            return error_result(err);
    }
    return 0;
}

int tidy_root(const char *root, int64_t *size, struct error *err)
{
    struct stat info;
    if (lstat(root, &info) < 0 || !S_ISDIR(info.st_mode))
        return error_set(err, EINVAL, "its layers leave no root folder");
    return chmod(root, 0755) < 0 ? error_errno(err, "cannot set the mode of %s", root)
                                 : tidy(root, size, err);
}
