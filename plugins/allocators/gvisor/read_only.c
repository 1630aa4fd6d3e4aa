#include "plugins/allocators/gvisor/read_only.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

int enter_own_mounts(struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(err, "cannot make a mount namespace (root needs CAP_SYS_ADMIN)");
    return 0;
}

int make_sources_read_only(struct layout *layout, const char *folder, struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    for (size_t i = 0; i < layout->sources.count; i++) {
        char **source = &layout->sources.items[i];
        autofree char *point = xformat("%s/source%zu", folder, i);
        struct stat info;
        if (stat(*source, &info) < 0 ||
            (S_ISDIR(info.st_mode) ? mkdir(point, 0700) : mknod(point, S_IFREG | 0600, 0)) < 0 ||
            mount(*source, point, NULL, MS_BIND | MS_REC, NULL) < 0)
            return error_errno(err, "cannot mount %s", *source);
        if (mount_setattr(AT_FDCWD, point, AT_RECURSIVE, &read_only, sizeof read_only) < 0)
            return error_errno(err, "cannot make %s read-only (before Linux 5.12, set directfs = false)",
                               *source);
        free(*source);
        *source = TAKE(point);
    }
    return 0;
}
