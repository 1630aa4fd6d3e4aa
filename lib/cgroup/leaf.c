#include "lib/cgroup/leaf.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/cgroup/cgroupfs.h"

/* A process that has not moved yet may fork, or one may be exiting, so one pass is not always enough. */
enum {
    MOST_PASSES = 100,
    PASS_INTERVAL_US = 2000,
};

bool leaf_is_needed(const char *folder)
{
    autofree char *processes =
        cgroupfs_has(folder, "cgroup.type") ? cgroupfs_read(folder, "cgroup.procs") : NULL;
    return !text_is_empty(processes);
}

static int move_processes(const char *from, const char *to, struct error *err)
{
    autofree char *members = cgroupfs_read(from, "cgroup.procs");
    autofree char *target = path_join(to, "cgroup.procs");
    for (char *at = members; at && *at; at += strspn(at, "\n")) {
        long pid = strtol(at, &at, 10);
        if (pid == 0)
            return error_set(err, EBUSY, "%s has a process of another pid namespace", from);
        if (write_setting(target, "%ld", pid) < 0 && errno != ESRCH)
            return error_errno(err, "cannot move process %ld to %s", pid, to);
    }
    return 0;
}

int leaf_enable_controllers(const char *folder, const char *controllers, struct error *err)
{
    autofree char *leaf = path_join(folder, LEAF_NAME);
    autofree char *control = path_join(folder, "cgroup.subtree_control");
    for (int pass = 0;; pass++) {
        if (leaf_is_needed(folder)) {
            if (mkdir(leaf, 0755) < 0 && errno != EEXIST)
                return error_errno(err, "cannot make the cgroup %s", leaf);
            if (move_processes(folder, leaf, err) < 0)
                return error_result(err);
        }
        if (write_setting(control, "%s", controllers) == 0)
            return 0;
        if (errno != EBUSY || pass == MOST_PASSES)
            return error_errno(err, "cannot write \"%s\" to %s", controllers, control);
        usleep(PASS_INTERVAL_US);
    }
}

/* A folder has two links, and one more for each folder in it. */
static bool has_one_child(const char *folder)
{
    struct stat info;
    return stat(folder, &info) == 0 && info.st_nlink == 3;
}

void leaf_remove(const char *folder)
{
    autofree char *leaf = path_join(folder, LEAF_NAME);
    autofree char *control = path_join(folder, "cgroup.subtree_control");
    if (access(leaf, F_OK) < 0 || !has_one_child(folder) || write_setting(control, "-memory -cpu -pids") < 0)
        return;
    struct error ignored;
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        if (move_processes(leaf, folder, &ignored) < 0 || rmdir(leaf) == 0 || errno != EBUSY)
            return;
        usleep(PASS_INTERVAL_US);
    }
}
