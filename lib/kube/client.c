#include "lib/kube/client.h"

#include <sys/param.h>
#include <sys/queue.h>

#include "lib/base/clock.h"
#include "lib/kube/transfers.h"

#define FIRST_BACKOFF (100 * MILLISECOND)
#define LONGEST_BACKOFF (5 * SECOND)

struct kube {
    const struct warmcell_host *host;
    struct access access;
    struct transfers transfers;
    LIST_HEAD(, kube_call) calls;
    int64_t calm_until; /* a Retry-After holds back every request, or the next would only take its place */

    int64_t login_due; /* UTC; NEVER when there is no program to run */
    bool logging_in;
    json_t *login; /* these two belong to the thread that runs it, until that is done */
    struct error login_error;
};

struct kube_call {
    struct kube *kube;
    struct kube_call **slot;
    struct kube_request request;
    char *path, *body;
    struct exchange exchange;
    int64_t deadline;
    unsigned failures;
    bool awaits_login, was_unauthorized;
    warmcell_handle timer;
    LIST_ENTRY(kube_call) link;
};

int64_t kube_backoff(const struct warmcell_host *host, unsigned failures)
{
    uint32_t chance = 0;
    host->random(host, &chance, sizeof chance);
    int64_t most = MIN(FIRST_BACKOFF << MIN(failures, 16U), LONGEST_BACKOFF);
    return most / 2 + chance % (most / 2);
}

static void stop_exchange(struct kube_call *call)
{
    if (call->exchange.easy)
        transfers_remove(&call->kube->transfers, call->exchange.easy);
    exchange_clear(&call->exchange);
}

static void call_free(struct kube_call *call)
{
    call->kube->host->cancel(call->kube->host, call->timer);
    stop_exchange(call);
    LIST_REMOVE(call, link);
    free(call->path);
    free_secret(call->body);
    free(call);
}

void kube_cancel(struct kube_call **slot)
{
    if (*slot)
        call_free(TAKE(*slot));
}

static void begin(void *context);

/* Credentials may have been replaced since they were read, so a refusal of them is worth one more try. */
static bool is_repeated(struct kube_call *call, const struct kube_reply *reply)
{
    struct kube *kube = call->kube;
    const struct warmcell_host *host = kube->host;
    int64_t delay = kube_backoff(host, call->failures++);
    kube->calm_until = MAX(kube->calm_until, host->now(host) + reply->retry_after);
    if (reply->status == HTTP_UNAUTHORIZED && !call->was_unauthorized) {
        call->was_unauthorized = true;
        kube->login_due = kube->access.program.count ? 0 : NEVER;
    } else if ((reply->status && reply->status != HTTP_TOO_MANY_REQUESTS &&
                reply->status < HTTP_SERVER_ERROR) ||
               MAX(host->now(host) + delay, kube->calm_until) > call->deadline) {
        return false;
    }
    call->timer = host->timer(host, delay, begin, call);
    return true;
}

static void conclude(struct kube_call *call, struct kube_reply *reply)
{
    reply->repeated = call->failures > 0;
    stop_exchange(call);
    if (is_repeated(call, reply))
        return;
    const struct kube_request request = call->request;
    if (call->slot)
        *call->slot = NULL;
    call_free(call);
    if (request.done)
        request.done(request.context, reply);
}

static void transfer_ended(void *context, CURLcode result)
{
    struct kube_call *call = context;
    struct kube_reply reply;
    exchange_conclude(&call->exchange, result, &reply);
    conclude(call, &reply);
    json_decref(reply.body);
}

static void attempt(void *context)
{
    struct kube_call *call = context;
    struct kube *kube = call->kube;
    struct kube_reply reply = {0};
    if (exchange_prepare(&call->exchange, &kube->access, &call->request, call->body, &reply.error) < 0 ||
        curl_easy_setopt(call->exchange.easy, CURLOPT_PRIVATE, call) != CURLE_OK ||
        transfers_add(&kube->transfers, call->exchange.easy, &reply.error) < 0)
        conclude(call, &reply);
}

static void log_in(void *context)
{
    struct kube *kube = context;
    kube->login = login_run(&kube->access, kube->host, &kube->login_error);
}

static struct kube_call *next_in_line(const struct kube *kube)
{
    struct kube_call *call = LIST_FIRST(&kube->calls);
    while (call && !call->awaits_login)
        call = LIST_NEXT(call, link);
    return call;
}

static void logged_in(void *context)
{
    struct kube *kube = context;
    json_auto_t *login = TAKE(kube->login);
    kube->logging_in = false;
    if (login)
        kube->login_due = login_take(&kube->access, login);
    for (struct kube_call *call = NULL; (call = next_in_line(kube));) {
        call->awaits_login = false;
        if (login)
            attempt(call);
        else
            conclude(call, &(struct kube_reply){.error = kube->login_error});
    }
}

static void begin(void *context)
{
    struct kube_call *call = context;
    struct kube *kube = call->kube;
    int64_t wait = kube->calm_until - kube->host->now(kube->host);
    if (wait > 0) {
        call->timer = kube->host->timer(kube->host, wait, begin, call);
        return;
    }
    call->awaits_login = clock_utc() >= kube->login_due;
    if (!call->awaits_login) {
        attempt(call);
    } else if (!kube->logging_in) {
        kube->logging_in = true;
        if (kube->host->work(kube->host, log_in, logged_in, kube) < 0) {
            error_fill(&kube->login_error, EAGAIN, "cannot start a thread to get credentials");
            logged_in(kube);
        }
    }
}

void kube_send(struct kube *kube, struct kube_call **slot, const struct kube_request *request)
{
    const struct warmcell_host *host = kube->host;
    struct kube_call *call = xmalloc(sizeof *call);
    *call = (struct kube_call){
        .kube = kube,
        .slot = slot,
        .request = *request,
        .path = xstrdup(request->path),
        .body = request->body ? json_dumps(request->body, JSON_COMPACT) : NULL,
        .deadline = request->timeout == NEVER ? NEVER : host->now(host) + request->timeout,
        .timer = host->timer(host, 0, begin, call),
    };
    call->request.path = call->path;
    call->request.body = NULL;
    LIST_INSERT_HEAD(&kube->calls, call, link);
    if (slot) {
        kube_cancel(slot);
        *slot = call;
    }
}

void kube_send_now(struct kube *kube, const char *method, const char *path, struct kube_reply *reply)
{
    const struct kube_request request = {.method = method, .path = path, .time_limit = 3 * SECOND};
    *reply = (struct kube_reply){0};
    if (clock_utc() >= kube->login_due) {
        json_auto_t *login = login_run(&kube->access, kube->host, &reply->error);
        if (!login)
            return;
        kube->login_due = login_take(&kube->access, login);
    }
    struct exchange exchange;
    if (exchange_prepare(&exchange, &kube->access, &request, NULL, &reply->error) == 0)
        exchange_conclude(&exchange, curl_easy_perform(exchange.easy), reply);
    exchange_clear(&exchange);
}

struct kube *kube_open(const struct warmcell_host *host, struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        error_fill(err, EIO, "cannot start libcurl");
        return NULL;
    }
    struct kube *kube = xmalloc(sizeof *kube);
    *kube = (struct kube){.host = host, .transfers = {.host = host, .ended = transfer_ended}};
    if (access_find(&kube->access, host, err) < 0) {
        kube_close(kube);
        return NULL;
    }
    kube->login_due = kube->access.program.count ? 0 : NEVER;
    return kube;
}

void kube_close(struct kube *kube)
{
    if (!kube)
        return;
    for (struct kube_call *call = LIST_FIRST(&kube->calls), *next = NULL; call; call = next) {
        next = LIST_NEXT(call, link);
        call_free(call);
    }
    transfers_clear(&kube->transfers);
    access_clear(&kube->access);
    json_decref(kube->login);
    free(kube);
    curl_global_cleanup();
}

const struct access *kube_access(const struct kube *kube)
{
    return &kube->access;
}
