/* The manager's life: start, loop and stop. */
#include <malloc.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "lib/base/log.h"
#include "lib/io/deferred.h"
#include "programs/manager/internal.h"
#include "programs/manager/loop.h"
#include "programs/manager/outputs/notify.h"

#define STOP_TIMEOUT (30 * SECOND)
#define ESTIMATOR_TIMEOUT SECOND
#define SHORT_DELAY (50 * MILLISECOND)
#define STALL SECOND

static const int caught_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGCONT};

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
    if (!manager->options->is_private) /* the variable is then its owner's */
        notify_stopping();
    listener_drain(manager->listener);
    remote_drain(manager->remote);
    pools_halt(manager);
}

static void signalled(uv_signal_t *handle, int number)
{
    struct daemon *daemon = handle->loop->data;
    if (number == SIGHUP) {
        reload_on_signal(&daemon->manager);
    } else if (number == SIGCONT) {
        leases_extend(&daemon->manager, TIME_TO_RENEW);
    } else {
        log_info("stopping");
        begin_stopping(daemon);
    }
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
    bool quiet = pools_are_quiet(manager);
    int64_t give_up = daemon->stopping_since + (quiet ? ESTIMATOR_TIMEOUT : STOP_TIMEOUT);
    daemon->stuck = !quiet || manager->deciding;
    if (!daemon->stuck || clock_now() >= give_up)
        uv_stop(&daemon->manager.loop);
    return give_up;
}

static bool has_swept(const struct manager *manager)
{
    const struct managed_pool *pool = TAILQ_FIRST(&manager->pools);
    return pool->current->stage >= STAGE_LISTED || pool->pool.last_error[0];
}

/* A deadline that is long past means that the manager has stalled, or that the clock has jumped, and so that
 * nobody could renew. After a short delay, the renewals that have come meanwhile must still be read. */
static void forgive_stall(struct manager *manager)
{
    int64_t deadline = engine_next_deadline(&manager->engine);
    int64_t delay = deadline == NEVER ? 0 : manager_now(manager) - deadline;
    if (delay > SHORT_DELAY)
        leases_extend(manager, delay > STALL ? TIME_TO_RENEW : 2 * SHORT_DELAY);
}

/* Whatever has happened, the next deadline is the only reason left to wake. */
static void before_waiting(uv_prepare_t *handle)
{
    struct daemon *daemon = handle->loop->data;
    struct manager *manager = &daemon->manager;
    forgive_stall(manager);
    engine_tick(&manager->engine, manager_now(manager));
    int64_t next = pools_tend(manager);
    drain_tend(manager);
    next = MIN(next, engine_next_deadline(&manager->engine));
    next = next >= NEVER - manager->time_zero ? NEVER : next + manager->time_zero;

    if (manager->options->only_sweep && has_swept(manager))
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

static int open_listeners(struct manager *manager, struct error *err)
{
    if (manager->config->socket_path && !(manager->listener = listener_open(manager, err)))
        return error_result(err);
    if (manager->config->remote.listen.text && !(manager->remote = remote_open(manager, err)))
        return error_result(err);
    return 0;
}

static int start(struct daemon *daemon, struct config *config, struct error *err)
{
    struct manager *manager = &daemon->manager;
    bool is_private = manager->options->is_private;
    if (state_take(config, is_private, &daemon->state_lock, err) < 0 ||
        (!is_private && recover(manager, err) < 0) || !(manager->rpc = rpc_loop_new(err)))
        return error_result(err);
    start_handles(daemon);
    secret_hash("", 0); /* so that the first claim does not wait for OpenSSL to load */

    struct transition *transition = transition_prepare(manager, config, err);
    if (!transition)
        return error_result(err);
    if (!manager->options->only_sweep && open_listeners(manager, err) < 0) {
        transition_abort(transition);
        return error_result(err);
    }
    autostrv struct strv changes = {0};
    transition_commit(transition, &changes);
    leases_extend(manager, TIME_TO_RENEW); /* from when clients can connect */
    return 0;
}

/* All that can be done while a plugin is still running. */
static void put_in_order(struct manager *manager)
{
    drain_abandon(manager);
    pools_close(manager);
    outputs_close(&manager->outputs);
    store_close(TAKE(manager->store));
}

static void clear(struct daemon *daemon)
{
    struct manager *manager = &daemon->manager;
    listener_close(manager->listener);
    remote_close(manager->remote);
    deferred_run(); /* the calls that were cut hear of it */
    engine_clear(&manager->engine);
    pools_free(manager);
    deferred_run();
    loop_close(&manager->loop);
    rpc_loop_free(manager->rpc);
    mailbox_close(&manager->mailbox);
    leases_clear(manager);
    close_at(&daemon->state_lock);
    config_free(manager->config);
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
    deferred_open(&manager->loop);
    daemon->state_lock = -1;
    manager->loop.data = daemon;
    manager->config = config_share(config);
    manager->options = options;
    manager->time_zero = clock_now();
    TAILQ_INIT(&manager->pools);
    TAILQ_INIT(&manager->in_force);
    TAILQ_INIT(&manager->ended);
    engine_init(&manager->engine, &actions, clock_utc());
    if (!options->is_private)
        outputs_set_log_format(config);

    int result = start(daemon, config, err);
    if (result == 0 && options->started)
        options->started(options->context);
    if (result == 0 && !options->is_private)
        notify_ready();
    if (result == 0)
        uv_run(&manager->loop, UV_RUN_DEFAULT);
    put_in_order(manager);
    if (daemon->stuck)
        return error_set(err, EBUSY,
                         "a plugin did not finish in time; the next start removes whatever is left");
    clear(daemon);
    return result;
}
