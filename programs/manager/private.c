#include "programs/manager/private.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/base/text.h"
#include "programs/manager/manager.h"

#define FOLDER_PREFIX "warmcell-private-"
/* In such a folder: the path of the pool's policy, for the manager that sweeps it up. */
#define POLICY_FILE "policy"

/* A private manager locks its folder for as long as it lives. Returns the lock, or -1. */
static int lock_folder(const char *path)
{
    autoclose int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    bool ours =
        fd >= 0 && fstat(fd, &info) == 0 && info.st_uid == geteuid() && (info.st_mode & ALLPERMS) == 0700;
    return ours && flock(fd, LOCK_EX | LOCK_NB) == 0 && access(path, F_OK) == 0 ? take_fd(&fd) : -1;
}

static void move_into(struct config *config, const char *folder)
{
    free(config->state_dir);
    free(config->socket_path);
    config->state_dir = xstrdup(folder);
    config->socket_path = path_join(folder, MANAGER_SOCKET_NAME);
}

static int record_policy(const struct config *config, struct error *err)
{
    const struct plugin *policy = config->pools[0].policy.plugin;
    autofree char *path = path_join(config->state_dir, POLICY_FILE);
    return policy ? replace_file(path, policy->path, strlen(policy->path), 0600, err) : 0;
}

/* Only the policy that made a network can remove it. If its file has gone, one of that name does. */
static int take_recorded_policy(struct config *config, struct error *err)
{
    autofree char *path = path_join(config->state_dir, POLICY_FILE);
    autofree char *recorded = read_file(path, PATH_MAX, NULL);
    const struct plugin *ours = config->pools[0].policy.plugin;
    egress_config_clear(&config->pools[0].egress);
    if (recorded && ours && strcmp(recorded, ours->path) == 0)
        return 0;
    if (!recorded || access(recorded, F_OK) == 0)
        return config_set_policy(config, recorded, err);
    autofree char *file = path_last_name(recorded);
    file[strcspn(file, ".")] = '\0';
    return config_set_policy(config, file, err);
}

/* Our own allocator is asked to remove what it finds there, under the pool names that were used. What it does
 * not know stays, as the record for an allocator that does. */
static int sweep_folder(struct config *config, const char *folder, struct error *err)
{
    autofree char *run = path_join(folder, "run");
    autostrv struct strv pools = {0};
    list_folder(AT_FDCWD, run, &pools);
    move_into(config, folder);
    if (take_recorded_policy(config, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < pools.count; i++) {
        config->pools[0].name = pools.items[i];
        autofree char *pool = path_join(run, pools.items[i]);
        if (manager_run(config,
                        &(struct manager_options){.is_private = true, .lifeline = -1, .only_sweep = true},
                        err) < 0)
            return error_result(err);
        if (rmdir(pool) < 0)
            return error_errno(err, "cannot remove %s", pool);
    }
    return remove_tree(folder, err);
}

/* Each in a process of its own, so that one that fails or is stuck cannot keep us from serving. */
static void sweep(struct config *config, const char *scratch)
{
    autostrv struct strv names = {0};
    list_folder(AT_FDCWD, scratch, &names);
    for (size_t i = 0; i < names.count; i++) {
        autofree char *folder = path_join(scratch, names.items[i]);
        autoclose int lock = text_after(names.items[i], FOLDER_PREFIX) ? lock_folder(folder) : -1;
        pid_t sweeper = lock < 0 ? -1 : fork();
        struct error err;
        if (sweeper > 0)
            waitpid(sweeper, NULL, 0);
        if (sweeper != 0)
            continue;
        if (sweep_folder(config, folder, &err) < 0 &&
            err.code != ENOEXEC) /* our own start reports that one */
            log_warning("cannot sweep up %s, which a killed manager left: %s", folder, err.text);
        _exit(0);
    }
}

/* The child's one message to its parent. */
struct report {
    bool started;
    struct error err; /* when it has started, the text is its address */
};

struct child {
    int socket; /* for the report, and then the lifeline */
    const struct config *config;
    bool reported;
};

static void report_start(void *context)
{
    struct child *child = context;
    struct report report = {.started = true};
    error_fill(&report.err, 0, "unix:%s", child->config->socket_path);
    write_all(child->socket, &report, sizeof report);
    child->reported = true;
}

static int serve(struct config *config, struct child *child, struct error *err)
{
    autofree char *scratch = place_scratch_folder();
    sweep(config, scratch);

    autofree char *folder = NULL;
    autoclose int lock = -1;
    for (int tries = 0; lock < 0; tries++) { /* another's sweep may take a folder before it is locked */
        free(folder);
        folder = xformat("%s/" FOLDER_PREFIX "XXXXXX", scratch);
        if (tries == 10 || !mkdtemp(folder))
            return error_errno(err, "cannot make a folder in %s", scratch);
        lock = lock_folder(folder);
    }

    move_into(config, folder);
    const struct manager_options options = {
        .is_private = true, .lifeline = child->socket, .started = report_start, .context = child};
    int result = record_policy(config, err) < 0 ? error_result(err) : manager_run(config, &options, err);
    struct error removal;
    if (result != -EBUSY && remove_tree(folder, &removal) < 0)
        log_warning("%s", removal.text);
    return result;
}

/* It leaves the terminal's process group, so that Ctrl-C reaches only the client, and lets go of the client's
 * stdin and stdout. */
__attribute__((noreturn)) static void run_child(struct config *config, int socket)
{
    struct child child = {.socket = socket, .config = config};
    struct report report = {0};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        error_fill_errno(&report.err, "cannot detach the private manager");
    else if (serve(config, &child, &report.err) == 0)
        _exit(0);

    if (child.reported)
        log_error("%s", report.err.text);
    else
        write_all(socket, &report, sizeof report);
    _exit(1);
}

static int fork_child(struct private_manager *manager, struct config *config, const char *pool,
                      struct error *err)
{
    int index = config_find_pool(config, pool, err);
    if (index < 0)
        return index;
    config_keep_pool(config, (size_t)index);
    if (!manager->keeps_warm)
        config->pools[0].min = config->pools[0].max = 0;

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket pair");
    autoclose int ours = pair[0];
    autoclose int theirs = pair[1];
    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot start a private manager");
    if (pid == 0) {
        close_at(&ours);
        run_child(config, theirs);
    }
    manager->pid = pid;
    manager->lifeline = take_fd(&ours);
    return 0;
}

int private_manager_start(struct private_manager *manager, struct config *config, const char *pool,
                          struct error *err)
{
    int result = fork_child(manager, config, pool, err);
    config_free(config);
    if (result < 0)
        return result;

    struct report report;
    if (read_full(manager->lifeline, &report, sizeof report) != sizeof report)
        return error_set(err, EIO, "the private manager died as it started");
    if (!report.started)
        return error_set(err, report.err.code, "%s", report.err.text);
    manager->address = xstrdup(report.err.text);
    return 0;
}

void private_manager_stop(struct private_manager *manager)
{
    if (!manager->pid)
        return;
    shutdown(manager->lifeline, SHUT_RDWR);
    while (waitpid(manager->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    manager->pid = 0;
}
