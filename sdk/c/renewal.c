/* Renews a lease while its sandbox object is open, so that a client that crashes costs one lease period. */
#include <sys/param.h>

#include "lib/base/thread.h"
#include "sdk/c/backoff.h"
#include "sdk/c/internal.h"

#define SHORTEST_PAUSE (10 * MILLISECOND)
#define LONGEST_RETRY_PAUSE (5 * SECOND)

struct renewal {
    warmcell_sandbox *sandbox;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t due;
    unsigned failures; /* in a row */
    bool stopping;
    struct rpc_stream *call; /* so that stopping need not wait for a manager that does not answer */
};

static int64_t period(int64_t ttl)
{
    return MAX(MIN(ttl / 3, DAY), SHORTEST_PAUSE);
}

static void show_call(struct renewal *renewal, struct rpc_stream *call)
{
    pthread_mutex_lock(&renewal->lock);
    renewal->call = call;
    if (call && renewal->stopping)
        rpc_stream_cancel(call);
    pthread_mutex_unlock(&renewal->lock);
}

/* Returns when to renew next. */
static int64_t renew(struct renewal *renewal)
{
    const struct grant *grant = &renewal->sandbox->grant;
    PROTO(RenewRequest) request = PROTO_INIT(RENEW_REQUEST);
    request.id = grant->id;
    request.lease_token = grant->lease_token;
    request.ttl_us = grant->ttl;
    request.never_shorten = true;

    struct rpc_status status;
    struct rpc_client *client = manager_borrow(renewal->sandbox->manager, &status);
    if (client) {
        struct rpc_stream *call = rpc_stream_open(client, &RPC_RENEW, CONTROL_TIMEOUT);
        show_call(renewal, call);
        rpc_stream_send(call, &request, true);
        rpc_message_free(rpc_stream_receive(call));
        rpc_stream_status(call, &status);
        show_call(renewal, NULL);
        rpc_stream_free(call);
        manager_return(renewal->sandbox->manager, client, &status);
    }
    if (status.code == RPC_NOT_FOUND || status.code == RPC_PERMISSION_DENIED)
        return NEVER;
    renewal->failures = status.code == RPC_OK ? 0 : renewal->failures + 1;
    return clock_now() + (renewal->failures
                              ? backoff_pause(renewal->failures, MIN(period(grant->ttl), LONGEST_RETRY_PAUSE))
                              : period(grant->ttl));
}

static void *run(void *argument)
{
    struct renewal *renewal = argument;
    pthread_mutex_lock(&renewal->lock);
    while (!renewal->stopping) {
        if (clock_now() < renewal->due) {
            int64_t until = MIN(renewal->due, clock_now() + DAY);
            pthread_cond_clockwait(&renewal->changed, &renewal->lock, CLOCK_MONOTONIC, TIMESPEC(until));
            continue;
        }
        renewal->due = NEVER;
        pthread_mutex_unlock(&renewal->lock);
        int64_t next = renew(renewal);
        pthread_mutex_lock(&renewal->lock);
        renewal->due = MIN(renewal->due, next);
    }
    pthread_mutex_unlock(&renewal->lock);
    return NULL;
}

struct renewal *renewal_start(warmcell_sandbox *sandbox, bool just_claimed, struct error *err)
{
    autofree struct renewal *renewal = xmalloc(sizeof *renewal);
    /* A handle does not say how much of its lease is left. */
    *renewal = (struct renewal){.sandbox = sandbox,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .due = just_claimed ? clock_now() + period(sandbox->grant.ttl) : 0};
    return thread_start(&renewal->thread, run, renewal, err) < 0 ? NULL : TAKE(renewal);
}

void renewal_expect_end(struct renewal *renewal, int64_t ttl)
{
    if (!renewal)
        return;
    int64_t due = clock_now() + period(ttl);
    pthread_mutex_lock(&renewal->lock);
    renewal->due = MIN(renewal->due, due);
    pthread_cond_signal(&renewal->changed);
    pthread_mutex_unlock(&renewal->lock);
}

void renewal_stop(struct renewal *renewal)
{
    if (!renewal)
        return;
    pthread_mutex_lock(&renewal->lock);
    renewal->stopping = true;
    if (renewal->call)
        rpc_stream_cancel(renewal->call);
    pthread_cond_signal(&renewal->changed);
    pthread_mutex_unlock(&renewal->lock);
    pthread_join(renewal->thread, NULL);
    free(renewal);
}
