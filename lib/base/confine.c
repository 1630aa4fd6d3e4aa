#include "lib/base/confine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"

static int enter_user_namespace(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 || write_setting("/proc/self/setgroups", "deny") < 0 ||
        write_setting("/proc/self/uid_map", "%u %u 1", user, user) < 0)
        return -1;
    return write_setting("/proc/self/gid_map", "%u %u 1", group, group);
}

int confine_writes(const char *writable)
{
    struct mount_attr host = {.attr_set = MOUNT_ATTR_RDONLY};
    struct mount_attr own = {.attr_clr = MOUNT_ATTR_RDONLY, .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    if ((unshare(CLONE_NEWNS) < 0 && enter_user_namespace() < 0) ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount(writable, writable, NULL, MS_BIND, NULL) < 0 ||
        mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &host, sizeof host) < 0)
        return -1;
    return mount_setattr(AT_FDCWD, writable, 0, &own, sizeof own);
}

int confine_proc(void)
{
    autoclose int self = open_tree(AT_FDCWD, "/proc/self", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (self < 0 || mount("none", "/proc", "tmpfs", 0, "size=4k,mode=755") < 0 ||
        mkdir("/proc/self", 0555) < 0)
        return -1;
    return move_mount(self, "", AT_FDCWD, "/proc/self", MOVE_MOUNT_F_EMPTY_PATH);
}
