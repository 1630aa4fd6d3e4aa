/* The manager's life: start, loop and stop. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/files.h"
#include "base/log.h"
#include "base/places.h"
#include "manager/internal.h"

#define STOP_PATIENCE (30 * SECOND)
#define ESTIMATOR_PATIENCE SECOND

static const int caught_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct daemon {
    struct manager manager;
    int state_lock;
    int64_t stopping_since; /* 0 until then */
    bool stuck;

    uv_prepare_t before_waiting;
    uv_timer_t deadline;
    uv_poll_t rpc_events;
    uv_poll_t mail;
    uv_poll_t lifeline;
    uv_signal_t signals[ARRAY_SIZE(caught_signals)];
};

static const struct engine_actions actions = {
    .create = sandbox_provision,
    .bind = sandbox_bind,
    .grant = claim_granted,
    .end = claim_ended,
    .destroy = sandbox_tear_down,
    .estimate = estimator_ask,
    .problem = pool_had_problem,
};

static void begin_stopping(struct daemon *daemon)
{
    struct manager *manager = &daemon->manager;
    if (daemon->stopping_since)
        return;
    daemon->stopping_since = clock_now();
    listener_drain(manager->listener);
    if (manager->remote)
        rpc_server_drain(manager->remote);
    engine_stop(&manager->engine, manager_now(manager));
    for (size_t i = 0; i < manager->config->pool_count; i++)
        pool_halt(&manager->pools[i]);
}

static void signalled(uv_signal_t *handle, int number)
{
    if (number == SIGHUP) {
        log_warning("this version cannot reload its config; restart it to apply a change");
        return;
    }
    log_info("stopping");
    begin_stopping(handle->loop->data);
}

static void lifeline_closed(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    uv_poll_stop(handle);
    begin_stopping(handle->loop->data);
}

static void rpc_ready(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    rpc_loop_dispatch(((struct daemon *)handle->loop->data)->manager.rpc);
}

static void mail_ready(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    mailbox_deliver(&((struct daemon *)handle->loop->data)->manager.mailbox);
}

static void wake(uv_timer_t *timer)
{
    (void)timer;
}

/* Returns when to look again. An estimator that hangs gets little time, since it holds no sandbox. */
static int64_t check_stopped(struct daemon *daemon)
{
    const struct manager *manager = &daemon->manager;
    bool quiet = true;
    bool deciding = false;
    for (size_t i = 0; i < manager->config->pool_count; i++) {
        quiet &= pool_is_quiet(&manager->pools[i]);
        deciding |= manager->pools[i].pool.estimate.running;
    }
    int64_t give_up = daemon->stopping_since + (quiet ? ESTIMATOR_PATIENCE : STOP_PATIENCE);
    daemon->stuck = !quiet || deciding;
    if (!daemon->stuck || clock_now() >= give_up)
        uv_stop(&daemon->manager.loop);
    return give_up;
}

/* Whatever has happened, the engine's next deadline is the only reason left to wake. */
static void before_waiting(uv_prepare_t *handle)
{
    struct daemon *daemon = handle->loop->data;
    struct manager *manager = &daemon->manager;
    engine_tick(&manager->engine, manager_now(manager));
    int64_t next = engine_next_deadline(&manager->engine);
    next = next >= NEVER - manager->time_zero ? NEVER : next + manager->time_zero;

    if (manager->options->only_sweep &&
        (manager->pools[0].reconciled || manager->pools[0].pool.last_error[0]))
        begin_stopping(daemon);
    if (daemon->stopping_since) {
        int64_t again = check_stopped(daemon);
        next = MIN(next, again);
    }

    uv_update_time(handle->loop);
    if (next == NEVER)
        uv_timer_stop(&daemon->deadline);
    else
        uv_timer_start(&daemon->deadline, wake, clock_ms_until(next), 0);
}

static void watch(struct daemon *daemon, uv_poll_t *handle, int fd, uv_poll_cb callback)
{
    if (fd >= 0 && uv_poll_init(&daemon->manager.loop, handle, fd) == 0)
        uv_poll_start(handle, UV_READABLE, callback);
}

static void start_handles(struct daemon *daemon)
{
    struct manager *manager = &daemon->manager;
    uv_timer_init(&manager->loop, &daemon->deadline);
    uv_prepare_init(&manager->loop, &daemon->before_waiting);
    uv_prepare_start(&daemon->before_waiting, before_waiting);
    watch(daemon, &daemon->rpc_events, rpc_loop_fd(manager->rpc), rpc_ready);
    watch(daemon, &daemon->mail, manager->mailbox.fd, mail_ready);
    watch(daemon, &daemon->lifeline, manager->options->lifeline, lifeline_closed);
    for (size_t i = 0; i < ARRAY_SIZE(caught_signals); i++) {
        uv_signal_init(&manager->loop, &daemon->signals[i]);
        uv_signal_start(&daemon->signals[i], signalled, caught_signals[i]);
    }
}

static void tune_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* each sandbox takes a few */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    mallopt(M_ARENA_MAX, 2); /* else each short-lived thread may leave a heap behind */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, no child's status could be read */
}

/* Others can pass through the folder, to reach the data sockets, but cannot list it. */
static int take_state_folder(struct daemon *daemon, struct config *config, struct error *err)
{
    if (make_folders(config->state_dir, 0711, err) < 0 || place_check_own(config->state_dir, err) < 0)
        return error_wrap(err, "state_dir");
    char *real = realpath(config->state_dir, NULL);
    if (!real)
        return error_errno(err, "cannot resolve %s", config->state_dir);
    free(config->state_dir);
    config->state_dir = real;
    if (daemon->manager.options->is_private)
        return 0;

    /* A file that only we can open, so that no other user can hold the lock. A lock of this kind is the
     * process's own, so a child that we were just starting cannot keep it after we are killed. */
    autofree char *path = xformat("%s/lock", real);
    daemon->state_lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (daemon->state_lock < 0)
        return error_errno(err, "cannot open %s", path);
    if (fcntl(daemon->state_lock, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_set(err, EADDRINUSE,
                         "another manager uses the state folder %s; stop it, or set another state_dir", real);
    return 0;
}

/* Plugins label what they make with it. The folder's path would not do: it is the same in every container. */
static int read_identity(struct config *config, struct error *err)
{
    autofree char *path = xformat("%s/id", config->state_dir);
    autofree char *stored = read_file(path, 64, NULL);
    if (stored && is_sandbox_id(stored)) {
        memcpy(config->manager_id, stored, sizeof config->manager_id);
        return 0;
    }
    if (stored || errno != ENOENT)
        return error_set(err, EINVAL, "%s is damaged or cannot be read", path);
    random_hex(config->manager_id, sizeof config->manager_id - 1);
    return replace_file(path, config->manager_id, sizeof config->manager_id - 1, 0600, err);
}

static int open_listeners(struct manager *manager, struct error *err)
{
    if (manager->config->socket_path && !(manager->listener = listener_open(manager, err)))
        return error_result(err);
    if (manager->config->remote.listen && !(manager->remote = remote_open(manager, err)))
        return error_result(err);
    return 0;
}

static int start(struct daemon *daemon, struct config *config, struct error *err)
{
    struct manager *manager = &daemon->manager;
    if (take_state_folder(daemon, config, err) < 0 || read_identity(config, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < config->pool_count; i++)
        if (pool_prepare(&manager->pools[i], manager, &config->pools[i], err) < 0)
            return error_result(err);

    if (recorder_open(manager, err) < 0)
        return error_result(err);
    manager->rpc = rpc_loop_new(err);
    if (!manager->rpc)
        return error_result(err);
    start_handles(daemon);
    for (size_t i = 0; i < config->pool_count; i++)
        if (pool_start_policy(&manager->pools[i], err) < 0)
            return error_result(err);
    if (!manager->options->only_sweep && open_listeners(manager, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < config->pool_count; i++)
        pool_begin(&manager->pools[i]);
    return 0;
}

static void close_handle(uv_handle_t *handle, void *argument)
{
    (void)argument;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void close_loop(uv_loop_t *loop)
{
    uv_walk(loop, close_handle, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
}

static void clear(struct daemon *daemon)
{
    struct manager *manager = &daemon->manager;
    listener_close(manager->listener);
    if (manager->remote)
        rpc_server_stop(manager->remote);
    for (size_t i = 0; i < manager->config->pool_count; i++)
        pool_clear(&manager->pools[i]);
    recorder_close(manager);
    close_loop(&manager->loop);
    rpc_loop_free(manager->rpc);
    mailbox_close(&manager->mailbox);
    leases_clear(manager);
    engine_clear(&manager->engine);
    close_at(&daemon->state_lock);
    free(manager->pools);
    free(daemon);
}

int manager_run(struct config *config, const struct manager_options *options, struct error *err)
{
    tune_process();
    struct daemon *daemon = xcalloc(1, sizeof *daemon);
    struct manager *manager = &daemon->manager;
    if (mailbox_open(&manager->mailbox, err) < 0 || uv_loop_init(&manager->loop) < 0) {
        free(daemon);
        return error_set(err, EMFILE, "cannot make an event loop");
    }
    daemon->state_lock = -1;
    manager->loop.data = daemon;
    manager->config = config;
    manager->options = options;
    manager->pools = xcalloc(config->pool_count, sizeof *manager->pools);
    manager->time_zero = clock_now();
    TAILQ_INIT(&manager->in_force);
    TAILQ_INIT(&manager->ended);
    engine_init(&manager->engine, &actions, clock_utc());

    int result = start(daemon, config, err);
    if (result == 0 && options->started)
        options->started(options->context);
    if (result == 0)
        uv_run(&manager->loop, UV_RUN_DEFAULT);
    if (daemon->stuck)
        return error_set(err, EBUSY,
                         "a plugin did not finish in time; the next start removes whatever is left");
    clear(daemon);
    return result;
}

int manager_check(const struct config *config, void (*visit)(const struct assembly *assembly, void *context),
                  void *context, struct error *err)
{
    autotls struct tls_files files = {0};
    if (config->remote.listen && tls_files_read(&files, config->remote.tls_dir, TLS_SERVER, err) < 0)
        return error_wrap(err, "%s: tls", config->file);
    uv_loop_t loop;
    if (uv_loop_init(&loop) < 0)
        return error_set(err, EMFILE, "cannot make an event loop");
    signal(SIGCHLD, SIG_DFL);
    int result = 0;
    for (size_t i = 0; result == 0 && i < config->pool_count; i++) {
        struct assembly assembly;
        result = assembly_open(&assembly, config, &config->pools[i], &loop, (struct instance_events){0}, err);
        if (result == 0)
            visit(&assembly, context);
        assembly_close(&assembly);
    }
    close_loop(&loop);
    return result;
}
