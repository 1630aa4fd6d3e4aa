#include "lib/runsc/surroundings.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/system_call.h"

char *surroundings_mount_point(const struct surroundings *surroundings, size_t index)
{
    return xformat("%s/source%zu", surroundings->folder, index);
}

int surroundings_enter_mounts(struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(err, "cannot make a mount namespace, which takes CAP_SYS_ADMIN");
    return 0;
}

static int mount_read_only(const char *source, const char *point, struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    struct stat info;
    if (stat(source, &info) < 0 ||
        (S_ISDIR(info.st_mode) ? mkdir(point, 0700) : mknod(point, S_IFREG | 0600, 0)) < 0 ||
        mount(source, point, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "cannot mount %s", source);
    if (mount_setattr(AT_FDCWD, point, AT_RECURSIVE, &read_only, sizeof read_only) < 0)
        return error_errno(err, "cannot make %s read-only (before Linux 5.12, set directfs = false)", source);
    return 0;
}

static int hide_core_settings(struct error *err)
{
    if (access("/proc/sys/net/core/rmem_default", F_OK) < 0 ||
        mount("none", "/proc/sys/net/core", "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0)
        return 0;
    return error_errno(err, "cannot hide /proc/sys/net/core from runsc");
}

int surroundings_arrange(const struct surroundings *surroundings, struct error *err)
{
    for (size_t i = 0; i < surroundings->read_only.count; i++) {
        autofree char *point = surroundings_mount_point(surroundings, i);
        if (mount_read_only(surroundings->read_only.items[i], point, err) < 0)
            return error_result(err);
    }
    if (surroundings->hides_core_settings && hide_core_settings(err) < 0)
        return error_result(err);
    return surroundings->hides_attributes ? system_call_disable(SYS_fgetxattr, err) : 0;
}
