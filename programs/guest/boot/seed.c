#include "programs/guest/boot/seed.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "programs/guest/settings.h"

int copy_file(const char *from, const char *to)
{
    static char buffer[128 << 10];
    autoclose int source = open(from, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    autoclose int copy = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return -1;
    ssize_t length = 0;
    while ((length = read(source, buffer, sizeof buffer)) > 0)
        if (write_all(copy, buffer, (size_t)length) < 0)
            return -1;
    return (int)length;
}

static int copy_link(const char *from, const char *to)
{
    autofree char *target = read_link(AT_FDCWD, from);
    return target ? symlink(target, to) : -1;
}

static int copy_entry(const char *from, const char *to, bool keep_owners, struct error *err)
{
    struct stat info;
    if (lstat(from, &info) < 0)
        return error_errno(err, "cannot read %s", from);
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return 0;

    int made = S_ISDIR(info.st_mode)   ? mkdir(to, 0700)
               : S_ISREG(info.st_mode) ? copy_file(from, to)
                                       : copy_link(from, to);
    if (made < 0)
        return error_errno(
            err, errno == ENOSPC ? "sandbox.disk is too small for a copy of %s" : "cannot copy %s", from);
    if (S_ISDIR(info.st_mode) && seed_copy(from, to, keep_owners, err) < 0)
        return error_result(err);

    if ((!S_ISLNK(info.st_mode) && chmod(to, info.st_mode & 01777) < 0) ||
        utimensat(AT_FDCWD, to, (struct timespec[]){info.st_atim, info.st_mtim}, AT_SYMLINK_NOFOLLOW) < 0 ||
        (keep_owners ? lchown(to, info.st_uid, info.st_gid) : lchown(to, COMMAND_UID, COMMAND_UID)) < 0)
        return error_errno(err, "cannot copy %s", from);
    return 0;
}

int seed_copy(const char *from, const char *to, bool keep_owners, struct error *err)
{
    autostrv struct strv names = {0};
    if (list_folder(AT_FDCWD, from, &names) < 0)
        return error_errno(err, "cannot read %s", from);
    for (size_t i = 0; i < names.count; i++) {
        autofree char *source = path_join(from, names.items[i]);
        autofree char *copy = path_join(to, names.items[i]);
        if (copy_entry(source, copy, keep_owners, err) < 0)
            return error_result(err);
    }
    return 0;
}

int seed_file_root(const char *folder, const char *target, struct error *err)
{
    bool shared =
        strcmp(target, "/tmp") == 0 || strcmp(target, "/var/tmp") == 0 || strcmp(target, "/dev/shm") == 0;
    if (make_folders(folder, 0755, err) < 0 ||
        (access(target, F_OK) == 0 && seed_copy(target, folder, false, err) < 0))
        return error_result(err);
    if (chmod(folder, shared ? 01777 : 0755) < 0 || (!shared && chown(folder, COMMAND_UID, COMMAND_UID) < 0))
        return error_errno(err, "cannot give it away");
    return 0;
}

int make_user_folders(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0)
        return 0;
    autofree char *parent = path_parent(path);
    if (make_user_folders(parent, err) < 0 || make_folders(path, 0755, err) < 0)
        return error_result(err);
    return chown(path, COMMAND_UID, COMMAND_UID) < 0 ? error_errno(err, "cannot give away %s", path) : 0;
}
