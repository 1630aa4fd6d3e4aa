/* The host services that run on the loop: timers, watches, posts, background work and reports. */
#include "core/plugin/instance.h"
#include "core/plugin/operation.h"
#include "lib/base/thread.h"
#include "lib/base/tree.h"

struct handle {
    uint64_t id;
    struct instance *instance;
    union {
        uv_handle_t any;
        uv_timer_t timer;
        uv_poll_t poll;
    } uv;
    void (*on_timer)(void *argument);
    void (*on_ready)(void *argument, uint32_t events);
    uint32_t events;
    void *argument;
};

static warmcell_handle enrol(struct instance *instance, struct handle *handle, void *argument)
{
    handle->id = ++instance->last_id;
    handle->instance = instance;
    handle->argument = argument;
    handle->uv.any.data = handle;
    tree_add(&instance->handles, &handle->id, by_number);
    return handle->id;
}

static void free_data(uv_handle_t *uv)
{
    free(uv->data);
}

static void drop(struct handle *handle)
{
    tree_remove(&handle->instance->handles, &handle->id, by_number);
    uv_close(&handle->uv.any, free_data);
}

static void host_cancel(const struct warmcell_host *host, warmcell_handle id)
{
    uint64_t *found = tree_find(&instance_of(host)->handles, &id, by_number);
    if (found)
        drop(CONTAINER_OF(found, struct handle, id));
}

static void timer_fired(uv_timer_t *timer)
{
    struct handle *handle = timer->data;
    drop(handle);
    handle->on_timer(handle->argument);
}

static warmcell_handle host_timer(const struct warmcell_host *host, int64_t delay, void (*callback)(void *),
                                  void *argument)
{
    struct instance *instance = instance_of(host);
    struct handle *handle = xcalloc(1, sizeof *handle);
    handle->on_timer = callback;
    uv_timer_init(instance->loop, &handle->uv.timer);
    /* At least 1 ms: libuv would run a chain of zero timers without ever polling. */
    uv_timer_start(&handle->uv.timer, timer_fired, delay > 0 ? (uint64_t)(delay - 1) / MILLISECOND + 1 : 1,
                   0);
    return enrol(instance, handle, argument);
}

static int uv_events(uint32_t events)
{
    return (events & WARMCELL_READABLE ? UV_READABLE : 0) | (events & WARMCELL_WRITABLE ? UV_WRITABLE : 0);
}

static void descriptor_ready(uv_poll_t *poll, int status, int ready)
{
    struct handle *handle = poll->data;
    uint32_t events =
        (ready & UV_READABLE ? WARMCELL_READABLE : 0) | (ready & UV_WRITABLE ? WARMCELL_WRITABLE : 0);
    if (status < 0) /* libuv has stopped the watch */
        uv_poll_start(poll, uv_events(handle->events), descriptor_ready);
    handle->on_ready(handle->argument, status < 0 ? handle->events : events);
}

static warmcell_handle host_watch(const struct warmcell_host *host, int32_t fd, uint32_t events,
                                  void (*callback)(void *, uint32_t), void *argument)
{
    struct instance *instance = instance_of(host);
    autofree struct handle *handle = xcalloc(1, sizeof *handle);
    if (fd < 0 || uv_poll_init(instance->loop, &handle->uv.poll, fd) < 0)
        return 0;
    handle->on_ready = callback;
    handle->events = events;
    uv_poll_start(&handle->uv.poll, uv_events(events), descriptor_ready);
    return enrol(instance, TAKE(handle), argument);
}

/* Something to run on the loop: a post, or the end of background work. */
struct errand {
    struct letter letter;
    struct instance *instance;
    void (*body)(void *argument);
    void (*done)(void *argument);
    void *argument;
};

static void errand_deliver(struct letter *letter)
{
    autofree struct errand *errand = CONTAINER_OF(letter, struct errand, letter);
    errand->instance->working -= errand->body != NULL;
    if (!errand->instance->closing && errand->done)
        errand->done(errand->argument);
}

static struct errand *errand_new(const struct warmcell_host *host, void (*body)(void *), void (*done)(void *),
                                 void *argument)
{
    struct errand *errand = xmalloc(sizeof *errand);
    *errand = (struct errand){{.deliver = errand_deliver}, instance_of(host), body, done, argument};
    return errand;
}

static void host_post(const struct warmcell_host *host, void (*callback)(void *), void *argument)
{
    mailbox_post(&instance_of(host)->mailbox, &errand_new(host, NULL, callback, argument)->letter);
}

static void *errand_run(void *argument)
{
    struct errand *errand = argument;
    errand->body(errand->argument);
    mailbox_post(&errand->instance->mailbox, &errand->letter);
    return NULL;
}

/* A thread each, not a pool: work that hangs then holds up no other. */
static int32_t host_work(const struct warmcell_host *host, void (*body)(void *), void (*done)(void *),
                         void *argument)
{
    struct errand *errand = errand_new(host, body, done, argument);
    struct error err;
    if (thread_start(NULL, errand_run, errand, &err) < 0) {
        free(errand);
        return error_result(&err);
    }
    instance_of(host)->working++;
    return 0;
}

struct report {
    struct letter letter;
    struct instance *instance;
    char *id; /* NULL for a problem */
    uint32_t reason;
    char *message;
};

static void report_deliver(struct letter *letter)
{
    autofree struct report *report = CONTAINER_OF(letter, struct report, letter);
    autofree char *id = report->id;
    autofree char *message = report->message;
    const struct instance_events *events = &report->instance->events;
    if (report->instance->closing || !events->context)
        return;
    if (id)
        events->lost(events->context, id, report->reason, message);
    else
        events->problem(events->context, message);
}

static void host_lost(const struct warmcell_host *host, const char *id, uint32_t reason, const char *message)
{
    struct report *report = xmalloc(sizeof *report);
    *report = (struct report){{.deliver = report_deliver},
                              instance_of(host),
                              id ? xstrdup(id) : NULL,
                              reason,
                              xstrdup(message ? message : "no reason was given")};
    mailbox_post(&report->instance->mailbox, &report->letter);
}

static void host_problem(const struct warmcell_host *host, const char *message)
{
    host_lost(host, NULL, 0, message);
}

static void host_refused(const struct warmcell_host *host, uint64_t count)
{
    const struct instance_events *events = &instance_of(host)->events;
    if (events->refused)
        events->refused(events->context, count);
}

struct refusal {
    struct letter letter;
    struct instance *instance;
    struct canary_order order;
    bool malformed;
};

static void refusal_deliver(struct letter *letter)
{
    autofree struct refusal *refusal = CONTAINER_OF(letter, struct refusal, letter);
    if (!refusal->instance->closing)
        refusal->order.callback(refusal->order.argument, refusal->malformed ? -EINVAL : -ECANCELED,
                                refusal->malformed ? "a canary needs a numeric address, and a port"
                                                   : "no canary can start, since the pool is not running");
}

static void host_canary(const struct warmcell_host *host, const char *address, uint32_t port,
                        void (*callback)(void *, int32_t, const char *), void *argument)
{
    struct instance *instance = instance_of(host);
    struct canary_order order = {.port = (uint16_t)port, .callback = callback, .argument = argument};
    bool malformed = !address || !address_parse(address, &order.address) || !port || port > UINT16_MAX;
    if (!malformed && instance->events.canary && instance->events.canary(instance->events.context, &order))
        return;
    struct refusal *refusal = xmalloc(sizeof *refusal);
    *refusal = (struct refusal){{.deliver = refusal_deliver}, instance, order, malformed};
    mailbox_post(&instance->mailbox, &refusal->letter);
}

static void mail_arrived(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    mailbox_deliver(&((struct instance *)poll->data)->mailbox);
}

int services_start(struct instance *instance, struct error *err)
{
    if (mailbox_open(&instance->mailbox, err) < 0)
        return error_result(err);
    uv_poll_init(instance->loop, &instance->mail, instance->mailbox.fd);
    uv_poll_start(&instance->mail, UV_READABLE, mail_arrived);
    instance->mail.data = instance;

    struct warmcell_host *host = &instance->host;
    host->timer = host_timer;
    host->watch = host_watch;
    host->cancel = host_cancel;
    host->post = host_post;
    host->work = host_work;
    host->finished = operation_finished;
    host->lost = host_lost;
    host->problem = host_problem;
    host->refused = host_refused;
    if (instance->plugin->descriptor.kind == WARMCELL_KIND_POLICY)
        host->canary = host_canary;
    return 0;
}

void services_stop(struct instance *instance)
{
    instance->closing = true;
    for (uint64_t *id = NULL; (id = tree_any(&instance->handles));)
        drop(CONTAINER_OF(id, struct handle, id));
    mailbox_deliver(&instance->mailbox);
    uv_close((uv_handle_t *)&instance->mail, free_data);
    mailbox_close(&instance->mailbox);
}
