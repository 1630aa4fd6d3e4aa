#include "lib/cgroup/cgroup.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#define MOUNT_POINT "/sys/fs/cgroup"

enum {
    CPU_PERIOD = 100000
};

static const char *const controller_names[] = {"memory", "cpu", "pids"};

static bool is_mounted(const char *path, long magic)
{
    struct statfs info;
    return statfs(path, &info) == 0 && info.f_type == magic;
}

static char *read_in(const char *folder, const char *name)
{
    autofree char *path = path_join(folder, name);
    return read_file(path, 1 << 24, NULL);
}

static bool lists(const char *folder, const char *name, const char *word)
{
    autofree char *words = read_in(folder, name);
    char *rest = NULL;
    for (char *at = words ? strtok_r(words, " \n", &rest) : NULL; at; at = strtok_r(NULL, " \n", &rest))
        if (strcmp(at, word) == 0)
            return true;
    return false;
}

/* On v2, only the real root can have both processes and children with controllers. */
static bool has_own_processes(const char *folder)
{
    autofree char *type = read_in(folder, "cgroup.type");
    autofree char *processes = type ? read_in(folder, "cgroup.procs") : NULL;
    return !text_is_empty(processes);
}

static char *obstacle(const char *folder, bool unified, const char *controller)
{
    if (!is_mounted(folder, unified ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC))
        return xformat("%s is not a cgroup", folder);
    if (access(folder, W_OK) < 0)
        return xformat("this user cannot make cgroups in %s", folder);
    if (unified && !lists(folder, "cgroup.controllers", controller))
        return xformat("%s lacks the %s controller", folder, controller);
    if (unified && has_own_processes(folder))
        return xformat("%s has processes of its own", folder);
    return NULL;
}

/* On v1, a service manager finds what to kill with us in a hierarchy that has none of our controllers. */
static void find_exits(struct cgroups *cgroups)
{
    static const struct {
        const char *at_top; /* the end of a line of /proc/self/cgroup */
        const char *folder;
        long magic;
    } others[] = {
        {":name=systemd:/\n", MOUNT_POINT "/systemd", CGROUP_SUPER_MAGIC},
        {":freezer:/\n", MOUNT_POINT "/freezer", CGROUP_SUPER_MAGIC},
        {"0::/\n", MOUNT_POINT "/unified", CGROUP2_SUPER_MAGIC},
    };
    autofree char *ours = read_file("/proc/self/cgroup", 1 << 16, NULL);
    for (size_t i = 0; ours && i < ARRAY_SIZE(others); i++)
        if (!strstr(ours, others[i].at_top) && is_mounted(others[i].folder, others[i].magic) &&
            access(others[i].folder, W_OK) == 0)
            strv_add(&cgroups->exits, others[i].folder);
}

void cgroups_probe(struct cgroups *cgroups, const char *parent)
{
    *cgroups = (struct cgroups){.unified = is_mounted(MOUNT_POINT, CGROUP2_SUPER_MAGIC)};
    parent += strspn(parent, "/");
    for (int i = 0; i < CONTROLLERS; i++) {
        autofree char *top =
            cgroups->unified ? xstrdup(MOUNT_POINT) : path_join(MOUNT_POINT, controller_names[i]);
        autofree char *folder = *parent ? path_join(top, parent) : xstrdup(top);
        autofree char *reason = obstacle(folder, cgroups->unified, controller_names[i]);
        if (!reason)
            cgroups->parents[i] = TAKE(folder);
        else if (!cgroups->reason)
            cgroups->reason = TAKE(reason);
    }
    find_exits(cgroups);
}

void cgroups_clear(struct cgroups *cgroups)
{
    for (int i = 0; i < CONTROLLERS; i++)
        free(cgroups->parents[i]);
    free(cgroups->reason);
    strv_clear(&cgroups->exits);
}

char *cgroup_folder(const struct cgroups *cgroups, enum controller controller, const char *id)
{
    return cgroups->parents[controller] ? xformat("%s/warmcell-%s", cgroups->parents[controller], id) : NULL;
}

void cgroup_folders(const struct cgroups *cgroups, const char *id, struct strv *folders)
{
    for (int i = 0; i < CONTROLLERS; i++) {
        autofree char *folder = cgroup_folder(cgroups, i, id);
        if (folder && !strv_contains(folders, folder))
            strv_add(folders, folder);
    }
    for (size_t i = 0; i < cgroups->exits.count; i++)
        strv_addf(folders, "%s/warmcell-%s", cgroups->exits.items[i], id);
}

struct setting { /* NOLINT(clang-analyzer-optin.performance.Padding): in reading order */
    enum controller controller;
    const char *v1; /* NULL where that version has no such file */
    const char *v2;
    uint64_t v1_value;
    uint64_t v2_value;
    bool optional; /* some kernels lack it */
};

static int apply(const struct cgroups *cgroups, const char *id, const struct setting *setting,
                 struct error *err)
{
    const char *name = cgroups->unified ? setting->v2 : setting->v1;
    autofree char *folder = name ? cgroup_folder(cgroups, setting->controller, id) : NULL;
    autofree char *path = folder ? path_join(folder, name) : NULL;
    if (path &&
        write_setting(path, "%" PRIu64, cgroups->unified ? setting->v2_value : setting->v1_value) < 0 &&
        !(setting->optional && errno == ENOENT))
        return error_errno(err, "cannot set %s", path);
    return 0;
}

static int enable_controllers(const struct cgroups *cgroups, struct error *err)
{
    for (int i = 0; cgroups->unified && i < CONTROLLERS; i++) {
        const char *parent = cgroups->parents[i];
        autofree char *path = parent ? path_join(parent, "cgroup.subtree_control") : NULL;
        if (path && !lists(parent, "cgroup.subtree_control", controller_names[i]) &&
            write_setting(path, "+%s", controller_names[i]) < 0)
            return error_errno(err, "cannot turn on %s in %s", controller_names[i], path);
    }
    return 0;
}

int cgroup_create(const struct cgroups *cgroups, const char *id, const struct cgroup_limits *limits,
                  struct strv *joins, struct error *err)
{
    if (enable_controllers(cgroups, err) < 0)
        return error_result(err);
    autostrv struct strv folders = {0};
    cgroup_folders(cgroups, id, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (mkdir(folders.items[i], 0755) < 0)
            return error_errno(err, "cannot make the cgroup %s", folders.items[i]);
        /* On v1, moving one thread skips a lock that takes milliseconds. */
        strv_addf(joins, "%s/%s", folders.items[i],
                  is_mounted(folders.items[i], CGROUP2_SUPER_MAGIC) ? "cgroup.procs" : "tasks");
    }

    uint64_t quota = (uint64_t)(limits->cpus * CPU_PERIOD); /* both versions default to this period */
    const struct setting settings[] = {
        {CONTROLLER_MEMORY, "memory.limit_in_bytes", "memory.max", limits->memory, limits->memory, false},
        {CONTROLLER_MEMORY, "memory.memsw.limit_in_bytes", "memory.swap.max", limits->memory, 0, true},
        {CONTROLLER_CPU, "cpu.cfs_quota_us", "cpu.max", quota, quota, false},

        {CONTROLLER_PIDS, "pids.max", "pids.max", limits->pids, limits->pids, false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        if (apply(cgroups, id, &settings[i], err) < 0)
            return error_result(err);
    return 0;
}

int cgroup_set_idle(const struct cgroups *cgroups, const char *id, bool idle, struct error *err)
{
    return apply(cgroups, id, &(struct setting){CONTROLLER_CPU, "cpu.idle", "cpu.idle", idle, idle, true},
                 err);
}

bool cgroup_ran_out_of_memory(const struct cgroups *cgroups, const char *id)
{
    autofree char *folder = cgroup_folder(cgroups, CONTROLLER_MEMORY, id);
    autofree char *events =
        folder ? read_in(folder, cgroups->unified ? "memory.events" : "memory.oom_control") : NULL;
    const char *line = events ? strstr(events, "\noom_kill ") : NULL;
    return line && strtoull(line + strlen("\noom_kill "), NULL, 10) > 0;
}

static void kill_members(const char *folder)
{
    autofree char *kill_file = path_join(folder, "cgroup.kill");
    if (write_setting(kill_file, "1") == 0)
        return;
    autofree char *members = read_in(folder, "cgroup.procs");
    for (char *at = members; at && *at; at += strspn(at, "\n")) {
        pid_t pid = (pid_t)strtol(at, &at, 10);
        if (pid > 1) /* 0 is a process of another pid namespace */
            kill(pid, SIGKILL);
    }
}

int cgroup_remove(const char *folder, struct error *err)
{
    int64_t deadline = clock_now() + 10 * SECOND;
    while (rmdir(folder) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_now() > deadline)
            return error_errno(err, "cannot remove the cgroup %s", folder);
        kill_members(folder);
        poll(NULL, 0, 2); /* v1 has no event for a cgroup that empties */
    }
    return 0;
}
