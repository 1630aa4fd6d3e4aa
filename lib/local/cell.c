#include "lib/local/cell.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/unix_socket.h"
#include "lib/channel/beside.h"
#include "lib/channel/frame.h"
#include "lib/local/namespace.h"
#include "lib/local/shim.h"
#include "lib/plugin/child.h"

enum {
    LOG_TAIL = 500,
    ORDERLY_END_MS = 5000,
    SHIM_END_MS = 2000,
    FORCED_END_MS = 10000,
};

void cell_init(struct cell *cell, const struct site *site, const char *id)
{
    *cell = (struct cell){
        .site = site, .runtime = -1, .sandbox = -1, .shim = -1, .public_listener = -1, .cancel = -1};
    snprintf(cell->id, sizeof cell->id, "%s", id);
    cell->folder = path_join(site->host->state_dir, id);
    cell->bootstrap_socket = path_join(cell->folder, "bootstrap.sock");
    cell->data_socket = xformat("%s.sock", cell->folder);
}

void cell_clear(struct cell *cell)
{
    close_at(&cell->runtime);
    close_at(&cell->sandbox);
    close_at(&cell->shim);
    close_at(&cell->public_listener);
    close_at(&cell->cancel);
    layout_clear(&cell->layout);
    free(cell->folder);
    free(cell->bootstrap_socket);
    free(cell->data_socket);
}

static int write_lines(const struct cell *cell, const char *name, const struct strv *lines, struct error *err)
{
    autofree char *path = path_join(cell->folder, name);
    autofree char *text = xstrdup("");
    for (size_t i = 0; i < lines->count; i++) {
        autofree char *before = text;
        text = xformat("%s%s\n", before, lines->items[i]);
    }
    return replace_file(path, text, strlen(text), 0600, err);
}

static void read_lines(const struct cell *cell, const char *name, struct strv *lines)
{
    autofree char *path = path_join(cell->folder, name);
    autofree char *text = read_file(path, 1 << 16, NULL);
    char *rest = NULL;
    for (char *line = text ? strtok_r(text, "\n", &rest) : NULL; line; line = strtok_r(NULL, "\n", &rest))
        strv_add(lines, line);
}

/* Those on record differ from today's when an earlier manager made them; and the record may be unreadable. */
static void find_cgroups(const struct cell *cell, struct strv *folders)
{
    autostrv struct strv recorded = {0};
    autofree char *own_name = xformat("/warmcell-%s", cell->id);
    cgroup_folders(&cell->site->cgroups, cell->id, folders);
    read_lines(cell, "cgroups", &recorded);
    for (size_t i = 0; i < recorded.count; i++) {
        const char *name = strrchr(recorded.items[i], '/');
        if (name && strcmp(name, own_name) == 0 && !strv_contains(folders, recorded.items[i]))
            strv_add(folders, recorded.items[i]);
    }
}

static void read_tail(const struct cell *cell, const char *name, char tail[LOG_TAIL + 1])
{
    autofree char *path = path_join(cell->folder, name);
    autoclose int log = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = log < 0 ? 0 : pread(log, tail, LOG_TAIL, MAX(0, lseek(log, 0, SEEK_END) - LOG_TAIL));
    while (length > 0 && tail[length - 1] == '\n')
        length--;
    tail[MAX(length, 0)] = '\0';
}

static bool kernel_has_killed(const struct cell *cell)
{
    autostrv struct strv cgroups = {0};
    find_cgroups(cell, &cgroups);
    for (size_t i = 0; i < cgroups.count; i++)
        if (cgroup_ran_out_of_memory(cgroups.items[i]))
            return true;
    return false;
}

char *cell_cause_of_death(const struct cell *cell, uint32_t *reason)
{
    char tail[LOG_TAIL + 1];
    read_tail(cell, "shim.log", tail);
    const char *hung = text_after(tail, BESIDE_HUNG_TAG);
    *reason = WARMCELL_LOST_HUNG;
    if (hung) /* first, since a kill that it outlived is counted too */
        return xstrdup(hung);

    *reason = WARMCELL_LOST_OUT_OF_MEMORY;
    if (kernel_has_killed(cell))
        return xstrdup("it passed its memory limit, which sandbox.memory sets, or one on all sandboxes");

    *reason = WARMCELL_LOST_DIED;
    if (tail[0])
        return xstrdup(tail);
    read_tail(cell, "log", tail);
    return tail[0] ? xformat("its runtime ended: %s", tail)
                   : xstrdup("its runtime ended, and gave no reason");
}

/* Only the runtime can reap that process, and it ends soon after; so while it runs, the pid is still right.
 */
static void find_sandbox_process(struct cell *cell)
{
    autostrv struct strv lines = {0};
    if (cell->sandbox < 0)
        read_lines(cell, LOCAL_PID_FILE, &lines);
    pid_t pid = lines.count ? (pid_t)strtol(lines.items[0], NULL, 10) : 0;
    autoclose int pidfd = pid > 1 ? pidfd_open(pid, 0) : -1;
    if (pidfd >= 0 && !wait_readable(cell->runtime, 0))
        cell->sandbox = take_fd(&pidfd);
}

static int record_processes(const struct cell *cell, struct error *err)
{
    autostrv struct strv names = {0};
    const int pidfds[] = {cell->runtime, cell->sandbox, cell->shim};
    for (size_t i = 0; i < ARRAY_SIZE(pidfds); i++) {
        autofree char *name = pidfds[i] < 0 ? NULL : process_name(process_id(pidfds[i]));
        strv_add(&names, name ? name : "none");
    }
    return write_lines(cell, "processes", &names, err);
}

int cell_hurry(struct cell *cell, struct error *err)
{
    cell->awaited = true;
    return cgroup_set_idle(&cell->site->cgroups, cell->id, false, err);
}

/* It looks again afterwards, in case cell_hurry() has come between. */
static int give_way(const struct cell *cell, struct error *err)
{
    if (!cell->awaited && cgroup_set_idle(&cell->site->cgroups, cell->id, true, err) < 0)
        return error_result(err);
    return cell->awaited ? cgroup_set_idle(&cell->site->cgroups, cell->id, false, err) : 0;
}

static int make_cgroup(const struct cell *cell, struct strv *joins, struct error *err)
{
    autostrv struct strv folders = {0};
    cgroup_folders(&cell->site->cgroups, cell->id, &folders);
    if (write_lines(cell, "cgroups", &folders, err) < 0)
        return error_result(err);
    if (cgroup_create(&cell->site->cgroups, cell->id, &cell->limits, joins, err) < 0)
        return error_result(err);
    return give_way(cell, err);
}

static int open_log(const struct cell *cell, const char *name, struct error *err)
{
    autofree char *path = path_join(cell->folder, name);
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return log < 0 ? error_errno(err, "cannot make %s", path) : log;
}

/* Returns the shim's end of the channel. */
static int launch_runtime(struct cell *cell, const struct strv *joins, struct error *err)
{
    autoclose int log = open_log(cell, "log", err);
    int ends[2];
    if (log < 0)
        return log;
    if (channel_make(ends) < 0)
        return error_errno(err, "cannot make the channel of a sandbox");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];

    const struct site *site = cell->site;
    autofree char *programs = path_parent(site->shim_path);
    struct launch launch = {.host = site->host,
                            .id = cell->id,
                            .folder = cell->folder,
                            .programs = programs,
                            .layout = &cell->layout,
                            /* Never /dev/null: runsc changes the owner of what it is given. */
                            .stdio = {theirs, log, log},
                            .cgroups = strv_items(joins),
                            .pidfd = -1};
    if (cell->layout.network && namespace_enter(cell->layout.network, &cell->layout.addresses, err) < 0)
        return error_result(err);
    int result = site->runtime->launch(site->runtime, &launch, err);
    cell->runtime = launch.pidfd;
    return result < 0 || record_processes(cell, err) < 0 ? error_result(err) : take_fd(&ours);
}

/* Waits until there is something to read on `fd`, or says why `process` has ended instead. */
static int await_words(const struct cell *cell, int fd, int process, struct error *err)
{
    struct pollfd watched[] = {{.fd = fd, .events = POLLIN},
                               {.fd = process, .events = POLLIN},
                               {.fd = cell->cancel, .events = POLLIN}};
    while (!watched[1].revents) {
        int size = 0;
        if (poll(watched, ARRAY_SIZE(watched), -1) < 0)
            continue;
        if (watched[2].revents)
            return error_set(err, ECANCELED, "the start was cancelled");
        if (watched[0].revents && ioctl(fd, FIONREAD, &size) == 0 && size > 0)
            return 0;
        if (watched[0].revents)
            watched[0].fd = -1;
    }
    uint32_t reason = 0;
    autofree char *cause = cell_cause_of_death(cell, &reason);
    return error_set(err, reason == WARMCELL_LOST_OUT_OF_MEMORY ? ENOMEM : EIO, "%s", cause);
}

static int launch_shim(struct cell *cell, const struct strv *joins, int channel, struct error *err)
{
    const struct site *site = cell->site;
    __attribute__((cleanup(memory_alarm_close))) struct memory_alarm alarm = MEMORY_ALARM_INIT;
    autoclose int log = -1;
    autoclose int bootstrap = -1;
    autoclose int data = -1;
    int ends[2];
    if ((site->cgroups.parents[CONTROLLER_MEMORY] &&
         memory_alarm_open(&alarm, &site->cgroups, cell->id, cell->memory_threshold, err) < 0) ||
        (log = open_log(cell, "shim.log", err)) < 0 ||
        (bootstrap = unix_listen(cell->bootstrap_socket, 0600, (gid_t)-1, err)) < 0 ||
        (data = unix_listen(cell->data_socket, 0666, (gid_t)-1, err)) < 0)
        return error_result(err);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];

    const struct shim_launch launch = {.program = site->shim_path,
                                       .id = cell->id,
                                       .cgroups = strv_items(joins),
                                       .lifeline = cell->dies_with_manager ? site->lifeline[0] : -1,
                                       .ready = theirs,
                                       .log = log,
                                       .channel = channel,
                                       .sandbox = cell->sandbox,
                                       .bootstrap = bootstrap,
                                       .data = data,
                                       .public = cell->public_listener,
                                       .sleeps = site->runtime->sleeps,
                                       .sleeps_unclaimed = site->runtime->sleeps_unclaimed,
                                       .alarm = alarm,
                                       .memory_threshold = cell->memory_threshold,
                                       .memory_setting = cell->memory_setting};
    int shim = shim_launch(site->host, &launch, err);
    if (shim < 0)
        return shim;
    cell->shim = shim;
    return record_processes(cell, err) < 0 ? error_result(err) : await_words(cell, ours, cell->shim, err);
}

/* The shim comes second, since it is given the sandbox's process. The guest's greeting waits for it. */
int cell_start(struct cell *cell, struct error *err)
{
    autostrv struct strv joins = {0};
    if (make_folders(cell->folder, 0700, err) < 0 || make_cgroup(cell, &joins, err) < 0)
        return error_result(err);
    autoclose int channel = launch_runtime(cell, &joins, err);
    if (channel < 0 || await_words(cell, channel, cell->runtime, err) < 0)
        return error_result(err);

    /* A runtime may write the pid a moment after the guest has started. */
    for (int tries = 0; find_sandbox_process(cell), cell->sandbox < 0; tries++)
        if (tries == ORDERLY_END_MS || wait_readable(cell->runtime, 1))
            return error_set(err, ESRCH, "the runtime did not name the sandbox's process");
    if (launch_shim(cell, &joins, channel, err) < 0)
        return error_result(err);
    return cgroup_set_idle(&cell->site->cgroups, cell->id, false, err);
}

/* For a cell that an earlier manager started. A process that is gone stays -1, and so does the shim of a
 * sandbox from 0.1.0, which has none. */
static int open_recorded_processes(struct cell *cell, struct error *err)
{
    if (cell->runtime >= 0)
        return 0;
    autostrv struct strv names = {0};
    errno = 0;
    read_lines(cell, "processes", &names);
    close_at(&cell->sandbox);
    close_at(&cell->shim);
    int *const pidfds[] = {&cell->runtime, &cell->sandbox, &cell->shim};
    for (size_t i = 0; i < MIN(names.count, ARRAY_SIZE(pidfds)) && errno != EMFILE && errno != ENFILE; i++)
        *pidfds[i] = process_open(names.items[i]);
    if (errno != EMFILE && errno != ENFILE)
        return 0;
    close_at(&cell->runtime);
    return error_errno(err, "cannot look for its processes");
}

int cell_adopt(struct cell *cell, struct error *err)
{
    if (open_recorded_processes(cell, err) < 0)
        return error_result(err);
    autofree char *shim_log = path_join(cell->folder, "shim.log");
    bool has_lost_shim = cell->shim < 0 && access(shim_log, F_OK) == 0;
    if (cell->runtime >= 0 && cell->sandbox >= 0 && !has_lost_shim && !wait_readable(cell->sandbox, 0))
        return 0;
    autofree char *cause = cell_cause_of_death(cell, &(uint32_t){0});
    return error_set(err, ESRCH, "%s", cause);
}

/* The sandbox is killed and the runtime is left to reap it, so that no orphan falls to the host's init. */
static int end_processes(struct cell *cell, struct error *err)
{
    if (open_recorded_processes(cell, err) < 0)
        return error_result(err);

    child_signal(cell->sandbox, SIGKILL);
    for (int waited = 0; cell->runtime >= 0 && waited < ORDERLY_END_MS && !wait_readable(cell->runtime, 10);
         waited += 10) {
        find_sandbox_process(cell); /* of one that was still starting */
        child_signal(cell->sandbox, SIGKILL);
    }
    child_signal(cell->runtime, SIGKILL);
    if (cell->shim >= 0 && !wait_readable(cell->shim, SHIM_END_MS)) /* it ends when its channel does */
        child_signal(cell->shim, SIGKILL);

    const int pidfds[] = {cell->runtime, cell->sandbox, cell->shim};
    for (size_t i = 0; i < ARRAY_SIZE(pidfds); i++)
        if (pidfds[i] >= 0 && !wait_readable(pidfds[i], FORCED_END_MS))
            return error_set(err, EBUSY, "process %d does not die", process_id(pidfds[i]));
    child_reap(cell->runtime);
    child_reap(cell->shim);
    return 0;
}

int cell_remove(struct cell *cell, struct error *err)
{
    give_way(cell, err); /* dying takes CPU too */
    if (unlink(cell->data_socket) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", cell->data_socket);
    if (end_processes(cell, err) < 0)
        return error_result(err);

    autostrv struct strv cgroups = {0};
    find_cgroups(cell, &cgroups);
    for (size_t i = 0; i < cgroups.count; i++)
        if (cgroup_remove(cgroups.items[i], err) < 0)
            return error_result(err);
    return remove_tree(cell->folder, err);
}
