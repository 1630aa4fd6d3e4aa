#include "lib/cgroup/cgroup.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/cgroup/cgroupfs.h"
#include "lib/cgroup/subtree.h"

enum {
    CPU_PERIOD = 100000
};

static const char *const controller_names[] = {"memory", "cpu", "pids"};

/* On v1, a service manager finds what to kill with us in a hierarchy that has none of our controllers. */
static void find_exits(struct cgroups *cgroups)
{
    static const struct {
        const char *at_top; /* the end of a line of /proc/self/cgroup */
        const char *folder;
        bool unified;
    } others[] = {
        {":name=systemd:/\n", CGROUPFS "/systemd", false},
        {":freezer:/\n", CGROUPFS "/freezer", false},
        {"0::/\n", CGROUPFS "/unified", true},
    };
    autofree char *ours = read_file("/proc/self/cgroup", 1 << 16, NULL);
    for (size_t i = 0; ours && i < ARRAY_SIZE(others); i++)
        if (!strstr(ours, others[i].at_top) && cgroupfs_is_mounted(others[i].folder, others[i].unified) &&
            access(others[i].folder, W_OK) == 0)
            strv_add(&cgroups->exits, others[i].folder);
}

/* Takes `reason`. The first one is reported. */
static void note_obstacle(struct cgroups *cgroups, char *reason)
{
    if (cgroups->reason)
        free(reason);
    else
        cgroups->reason = reason;
}

static void probe_v1(struct cgroups *cgroups, const char *parent)
{
    parent = parent ? parent + strspn(parent, "/") : "";
    for (int i = 0; i < CONTROLLERS; i++) {
        autofree char *folder = xformat(CGROUPFS "/%s%s%s", controller_names[i], *parent ? "/" : "", parent);
        if (!cgroupfs_is_mounted(folder, false))
            note_obstacle(cgroups, xformat("%s is not a cgroup", folder));
        else if (access(folder, W_OK) < 0)
            note_obstacle(cgroups, xformat("this user cannot make cgroups in %s", folder));
        else
            cgroups->parents[i] = TAKE(folder);
    }
    find_exits(cgroups);
}

static void probe_v2(struct cgroups *cgroups, const char *parent)
{
    struct error err;
    cgroups->subtree = subtree_open(parent, &err);
    if (!cgroups->subtree) {
        note_obstacle(cgroups, xstrdup(err.text));
        return;
    }
    const char *folder = subtree_folder(cgroups->subtree);
    for (int i = 0; i < CONTROLLERS; i++) {
        if (cgroupfs_lists(folder, "cgroup.controllers", controller_names[i]))
            cgroups->parents[i] = xstrdup(folder);
        else
            note_obstacle(cgroups, xformat("%s lacks the %s controller", folder, controller_names[i]));
    }
    if (subtree_belongs_to_systemd(cgroups->subtree))
        cgroups->warning = xformat(
            "the sandboxes' cgroups go into %s, which belongs to systemd, so `systemctl daemon-reload` "
            "can take their limits away; %s",
            folder, parent ? "remove cgroup_parent" : "systemd could not be asked for a scope");
}

void cgroups_probe(struct cgroups *cgroups, const char *parent)
{
    *cgroups = (struct cgroups){.unified = cgroupfs_is_mounted(CGROUPFS, true)};
    if (cgroups->unified)
        probe_v2(cgroups, parent);
    else
        probe_v1(cgroups, parent);
}

void cgroups_clear(struct cgroups *cgroups)
{
    for (int i = 0; i < CONTROLLERS; i++)
        free(cgroups->parents[i]);
    free(cgroups->reason);
    free(cgroups->warning);
    strv_clear(&cgroups->exits);
    subtree_close(cgroups->subtree);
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
    const char *names[CONTROLLERS + 1] = {0};
    for (int i = 0, count = 0; i < CONTROLLERS; i++)
        if (cgroups->parents[i])
            names[count++] = controller_names[i];
    return cgroups->subtree ? subtree_prepare(cgroups->subtree, names, err) : 0;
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
                  cgroupfs_is_mounted(folders.items[i], true) ? "cgroup.procs" : "tasks");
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

bool cgroup_ran_out_of_memory(const char *folder)
{
    autofree char *events =
        cgroupfs_read(folder, cgroupfs_is_mounted(folder, true) ? "memory.events" : "memory.oom_control");
    const char *line = events ? strstr(events, "\noom_kill ") : NULL;
    return line && strtoull(line + strlen("\noom_kill "), NULL, 10) > 0;
}

static void kill_members(const char *folder)
{
    autofree char *kill_file = path_join(folder, "cgroup.kill");
    if (write_setting(kill_file, "1") == 0)
        return;
    autofree char *members = cgroupfs_read(folder, "cgroup.procs");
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
