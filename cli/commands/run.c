#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "cli/copy.h"
#include "cli/execution.h"
#include "cli/handles.h"
#include "client/control.h"
#include "manager/private.h"

/* What must be cleaned up, by the main thread or by the one that waits for a signal, whichever comes first.
 */
static struct {
    pthread_mutex_t lock;
    pthread_mutex_t claiming; /* from the claim until `sandbox` is set */
    warmcell_sandbox *sandbox;
    struct private_manager manager;
    sigset_t signals;
} held = {.lock = PTHREAD_MUTEX_INITIALIZER, .claiming = PTHREAD_MUTEX_INITIALIZER};

/* The lock is never released, so whoever comes second waits until the process has ended. */
static void clean_up(void)
{
    pthread_mutex_lock(&held.lock);
    struct warmcell_error error;
    if (held.manager.pid)
        private_manager_stop(&held.manager);
    else if (held.sandbox && warmcell_release(held.sandbox, WARMCELL_UNTIL_GONE, &error) &&
             error.code != WARMCELL_ERROR_NOT_FOUND)
        log_warning("sandbox %s stays until its lease expires: %s", warmcell_sandbox_id(held.sandbox),
                    error.message);
}

static void *await_signal(void *argument)
{
    (void)argument;
    int number = 0;
    sigwait(&held.signals, &number);
    pthread_sigmask(SIG_UNBLOCK, &held.signals, NULL); /* a second one ends us at once */
    /* A claim that is being granted must be released. One that still waits is withdrawn by our exit. */
    int64_t until = clock_now() + 300 * MILLISECOND;
    pthread_mutex_clocklock(&held.claiming, CLOCK_MONOTONIC,
                            &(struct timespec){until / SECOND, until % SECOND * 1000});
    clean_up();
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

struct request {
    const char *address;
    const char *config;
    struct warmcell_claim_options claim;
    struct strv *copies;
    struct warmcell_command command;
};

static int prepare(struct request *request, struct error *err)
{
    for (size_t i = 0; i < request->copies->count; i++) {
        const char *remote = NULL;
        autofree char *local = split_copy(request->copies->items[i], &remote);
        if (access(local, R_OK) < 0)
            return error_errno(err, "cannot copy %s", local);
    }

    autofree char *running =
        request->config || control_is_named(request->address) ? NULL : control_locate(NULL, NULL);
    if (request->config || (!running && !control_is_named(request->address))) {
        struct config *config =
            request->config ? config_load(request->config, true, err) : config_embedded(NULL, err);
        if (!config || private_manager_start(&held.manager, config, request->claim.pool, err) < 0)
            return error_result(err);
        request->address = held.manager.address;
    }
    return catch_signals(err);
}

static int claim_and_run(const struct request *request, struct warmcell_error *error)
{
    automanager warmcell_manager *manager = NULL;
    warmcell_sandbox *sandbox = NULL;
    pthread_mutex_lock(&held.claiming);
    bool failed = warmcell_manager_open(request->address, &manager, error) ||
                  warmcell_claim(manager, &request->claim, &sandbox, error);
    pthread_mutex_lock(&held.lock);
    held.sandbox = sandbox;
    pthread_mutex_unlock(&held.lock);
    pthread_mutex_unlock(&held.claiming);
    if (failed)
        return -1;

    for (size_t i = 0; i < request->copies->count; i++) {
        const char *remote = NULL;
        autofree char *local = split_copy(request->copies->items[i], &remote);
        if (copy_in(sandbox, local, remote, error))
            return -1;
    }
    return execution_run(sandbox, request->command, error);
}

static int run_main(const struct command *self, char **argv)
{
    autostrv struct strv allow = {0};
    autostrv struct strv env = {0};
    autostrv struct strv copies = {0};
    struct request request = {.claim.size = sizeof request.claim, .copies = &copies};
    const char *script = NULL;
    int64_t timeout = UNSET;
    const struct flag flags[] = {
        FLAG_SCRIPT(&script),
        {"--copy", "SRC[:DST]", "copy a file or a tree in first; by default into the workdir",
         .list = &copies},
        FLAG_ENV(&env),
        FLAG_TIMEOUT(&timeout),
        FLAG_POOL(&request.claim.pool),
        FLAG_ALLOW(&allow),
        {"--config", "F", "start a private manager with this config's pool", .text = &request.config},
        FLAG_MANAGER(&request.address),
        {0},
    };
    struct words words = command_parse(self, argv, flags);
    if (request.config && request.address)
        command_misused(self, "give --config or --manager, not both");
    request.command = execution_command(self, script, words.after_dashes, timeout);
    execution_resolve_env(self, &env);
    request.claim.env = strv_items(&env);
    request.claim.allow = strv_items(&allow);

    struct error err;
    struct warmcell_error error;
    bool prepared = prepare(&request, &err) == 0;
    int status = prepared ? claim_and_run(&request, &error) : -1;
    clean_up();
    warmcell_sandbox_close(held.sandbox);
    return status < 0 ? command_failed(self, prepared ? error.message : err.text) : status;
}

const struct command command_run = {
    .name = "run",
    .summary = "Run one command in a fresh sandbox",
    .usage = "[OPTIONS] (-c SCRIPT | -- ARGV...)",
    .details = "When no manager is named or running, it starts a private one with gVisor and no "
               "network.\n" EXIT_STATUSES,
    .example = "warmcell run --copy data.csv -- wc -l data.csv",
    .runs_command = true,
    .main = run_main,
};
