#include "programs/cli/session.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "programs/cli/copy.h"
#include "programs/cli/denials.h"
#include "programs/cli/handles.h"
#include "programs/manager/private.h"
#include "sdk/c/backoff.h"
#include "sdk/c/control.h"

#define RESTART_TIMEOUT (3 * SECOND)

/* What must be cleaned up, by the main thread or by the one that waits for a signal, whichever comes first.
 */
static struct {
    pthread_mutex_t lock;
    pthread_mutex_t claiming;     /* from the claim until it is among `sandboxes` */
    warmcell_sandbox **sandboxes; /* the last is the one in use */
    size_t count;
    struct private_manager manager;
    sigset_t signals;
} held = {.lock = PTHREAD_MUTEX_INITIALIZER, .claiming = PTHREAD_MUTEX_INITIALIZER};

/* It waits a little for a manager that is restarting. */
static void release_last(void)
{
    if (!held.count)
        return;
    warmcell_sandbox *sandbox = held.sandboxes[held.count - 1];
    struct warmcell_error error;
    int64_t give_up = clock_now() + (held.manager.pid ? 0 : RESTART_TIMEOUT);
    int code = 0;
    unsigned failures = 0;
    while ((code = warmcell_release(sandbox, WARMCELL_UNTIL_GONE, &error)) == WARMCELL_ERROR_NO_MANAGER &&
           clock_now() < give_up)
        pause_for(backoff_pause(++failures, SECOND / 2));
    if (code && code != WARMCELL_ERROR_NOT_FOUND)
        log_warning("sandbox %s stays until its lease expires: %s", warmcell_sandbox_id(sandbox),
                    error.message);
}

/* The lock is never released, so whoever comes second waits until the process has ended. */
void session_end(void)
{
    pthread_mutex_lock(&held.lock);
    if (held.manager.pid)
        private_manager_stop(&held.manager);
    else
        release_last();
}

static void *await_signal(void *argument)
{
    (void)argument;
    int number = 0;
    sigwait(&held.signals, &number);
    pthread_sigmask(SIG_UNBLOCK, &held.signals, NULL); /* a second one ends us at once */
    warmcell_abandon_downloads();
    /* A claim that is being granted must be released. One that still waits is withdrawn by our exit. */
    int64_t until = clock_now() + 300 * MILLISECOND;
    pthread_mutex_clocklock(&held.claiming, CLOCK_MONOTONIC, TIMESPEC(until));
    session_end();
    _exit(128 + number);
}

static int catch_signals(struct error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigemptyset(&held.signals);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction inherited;
        sigaction(numbers[i], NULL, &inherited);
        if (numbers[i] != SIGHUP || inherited.sa_handler != SIG_IGN) /* as under nohup */
            sigaddset(&held.signals, numbers[i]);
    }
    pthread_sigmask(SIG_BLOCK, &held.signals, NULL);
    return thread_start(NULL, await_signal, NULL, err);
}

/* SRC[:DST], where SRC may have a colon of its own. Returns SRC. */
static char *split_copy(const char *copy, const char **remote)
{
    const char *colon = access(copy, F_OK) == 0 ? NULL : strrchr(copy, ':');
    for (const char *at = strchr(copy, ':'); colon && at < colon; at = strchr(at + 1, ':')) {
        autofree char *shorter = xstrndup(copy, (size_t)(at - copy));
        if (access(shorter, F_OK) == 0)
            colon = at;
    }
    *remote = colon ? colon + 1 : "";
    return colon ? xstrndup(copy, (size_t)(colon - copy)) : xstrdup(copy);
}

int session_begin(const struct command *self, struct session_options *options, struct error *err)
{
    if (options->config && options->manager)
        command_misused(self, "give --config or --manager, not both");
    execution_resolve_env(self, &options->env);
    check_rules(self, &options->allow);
    for (size_t i = 0; i < options->copies.count; i++) {
        const char *remote = NULL;
        autofree char *local = split_copy(options->copies.items[i], &remote);
        if (access(local, R_OK) < 0)
            return error_errno(err, "cannot copy %s", local);
    }

    struct warmcell_error search = {0};
    bool searches = !options->config && !control_is_named(options->manager);
    autofree char *running = searches ? control_locate(NULL, &search) : NULL;
    /* A private manager would stand outside that one's limits and its audit log. */
    if (search.code && strcmp(warmcell_error_reason(&search), "denied") == 0)
        return error_set(err, EACCES, "%s", search.message);
    if (options->config || (searches && !running)) {
        struct config *config = options->config ? config_load(options->config, true, err)
                                                : config_embedded_for(strv_items(&options->allow), err);
        if (!config || private_manager_start(&held.manager, config, options->pool, err) < 0)
            return error_result(err);
        options->manager = held.manager.address;
    }
    return catch_signals(err);
}

static warmcell_sandbox *claim(const struct session_options *options, struct warmcell_error *error)
{
    const struct warmcell_claim_options request = {.size = sizeof request,
                                                   .pool = options->pool,
                                                   .allow = strv_items(&options->allow),
                                                   .env = strv_items(&options->env)};
    automanager warmcell_manager *manager = NULL;
    warmcell_sandbox *sandbox = NULL;
    pthread_mutex_lock(&held.claiming);
    if (warmcell_manager_open(options->manager, &manager, error) == 0 && held.manager.pid)
        control_mark_private(manager);
    if (manager && warmcell_claim(manager, &request, &sandbox, error) == 0) {
        pthread_mutex_lock(&held.lock);
        release_last();
        held.sandboxes = xrealloc(held.sandboxes, held.count + 1, sizeof(warmcell_sandbox *));
        held.sandboxes[held.count++] = sandbox;
        pthread_mutex_unlock(&held.lock);
    }
    pthread_mutex_unlock(&held.claiming);
    return sandbox;
}

warmcell_sandbox *session_claim(const struct session_options *options, struct warmcell_error *error)
{
    warmcell_sandbox *sandbox = claim(options, error);
    struct warmcell_error failure = {0};
    for (size_t i = 0; sandbox && i < options->copies.count; i++) {
        const char *remote = NULL;
        autofree char *local = split_copy(options->copies.items[i], &remote);
        int code = copy_in(sandbox, local, remote, strv_items(&options->exclude), error);
        if (code && (code != WARMCELL_ERROR_FILE || !options->copies_may_fail))
            return NULL;
        if (code)
            failure = *error;
    }
    if (sandbox)
        *error = failure;
    return sandbox;
}

void session_options_clear(struct session_options *options)
{
    strv_clear(&options->allow);
    strv_clear(&options->env);
    strv_clear(&options->copies);
    strv_clear(&options->exclude);
}
