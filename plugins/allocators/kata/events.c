#include "plugins/allocators/kata/events.h"

#include <sys/eventfd.h>

#include "lib/base/clock.h"
#include "lib/base/mailbox.h"
#include "lib/base/text.h"
#include "lib/base/thread.h"
#include "lib/plugin/child.h"

#define EXIT_TOPIC "/tasks/exit"
#define OOM_TOPIC "/tasks/oom"

enum {
    RETRY_MS = 250
};

struct events {
    const struct site *site;
    void (*handle)(void *context, const struct event *event); /* NULL once it is stopping */
    void *context;
    struct mailbox mailbox;
    warmcell_handle watch;
    pthread_t thread;
    int stop; /* an eventfd */
    pthread_mutex_t lock;
    struct rpc_stream *stream; /* under the lock, for events_stop() */
};

struct notice {
    struct letter letter;
    struct events *events;
    struct event event;
};

static void deliver(struct letter *letter)
{
    autofree struct notice *notice = CONTAINER_OF(letter, struct notice, letter);
    if (notice->events->handle)
        notice->events->handle(notice->events->context, &notice->event);
    free(notice->event.text);
}

static void post(struct events *events, enum event_kind kind, const char *text, uint32_t exit_status)
{
    if (!text) /* not a container of ours */
        return;
    struct notice *notice = xmalloc(sizeof *notice);
    *notice = (struct notice){{.deliver = deliver}, events, {kind, xstrdup(text), exit_status}};
    mailbox_post(&events->mailbox, &notice->letter);
}

/* An exit with another id than the container's is that of a process which someone started in it. */
static void pass_on(struct events *events, const CTD(Envelope) * envelope)
{
    if (!envelope->event)
        return;
    const ProtobufCBinaryData *bytes = &envelope->event->value;
    CTD(TaskExit) *task = ctd__task_exit__unpack(NULL, bytes->len, bytes->data); /* TaskOOM is its start */
    if (!task)
        return;
    const char *id = text_after(task->container_id, CONTAINER_PREFIX);
    if (strcmp(envelope->topic, OOM_TOPIC) == 0)
        post(events, EVENT_OUT_OF_MEMORY, id, 0);
    else if (!task->id[0] || strcmp(task->id, task->container_id) == 0)
        post(events, EVENT_EXIT, id, task->exit_status);
    ctd__task_exit__free_unpacked(task, NULL);
}

static void set_stream(struct events *events, struct rpc_stream *stream)
{
    pthread_mutex_lock(&events->lock);
    events->stream = stream;
    pthread_mutex_unlock(&events->lock);
}

static void follow(struct events *events)
{
    autostrv struct strv filters = {0};
    strv_addf(&filters, "namespace==\"%s\",topic==\"" EXIT_TOPIC "\"", events->site->namespace);
    strv_addf(&filters, "namespace==\"%s\",topic==\"" OOM_TOPIC "\"", events->site->namespace);
    CTD(Filters) request = CTD_INIT(FILTERS);
    request.n_filters = filters.count;
    request.filters = filters.items;

    struct rpc_stream *stream = rpc_stream_open(events->site->client, &EVENTS_SUBSCRIBE, NEVER);
    set_stream(events, stream);
    if (!wait_readable(events->stop, 0) && rpc_stream_send(stream, &request, true)) {
        post(events, EVENT_SUBSCRIBED, "", 0);
        for (void *envelope = NULL; (envelope = rpc_stream_receive(stream)); rpc_message_free(envelope))
            pass_on(events, envelope);
        struct rpc_status status;
        rpc_stream_status(stream, &status);
        post(events, EVENT_CUT_OFF, status.text, 0);
    }
    set_stream(events, NULL);
    rpc_stream_free(stream);
}

static void *keep_following(void *events)
{
    do
        follow(events);
    while (!wait_readable(((struct events *)events)->stop, RETRY_MS));
    return NULL;
}

static void mail_arrived(void *events, uint32_t ready)
{
    (void)ready;
    mailbox_deliver(&((struct events *)events)->mailbox);
}

static void events_free(struct events *events)
{
    events->site->host->cancel(events->site->host, events->watch);
    mailbox_close(&events->mailbox);
    close_at(&events->stop);
    free(events);
}

struct events *events_start(const struct site *site, void (*handle)(void *context, const struct event *event),
                            void *context, struct error *err)
{
    struct events *events = xmalloc(sizeof *events);
    *events = (struct events){site, handle, context, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (mailbox_open(&events->mailbox, err) < 0) {
        free(events);
        return NULL;
    }
    events->stop = eventfd(0, EFD_CLOEXEC);
    events->watch =
        site->host->watch(site->host, events->mailbox.fd, WARMCELL_READABLE, mail_arrived, events);
    if (events->stop < 0 || !events->watch)
        error_fill(err, EMFILE, "cannot watch containerd's events");
    else if (thread_start(&events->thread, keep_following, events, err) == 0)
        return events;
    events_free(events);
    return NULL;
}

void events_stop(struct events *events)
{
    if (!events)
        return;
    eventfd_write(events->stop, 1);
    pthread_mutex_lock(&events->lock);
    if (events->stream)
        rpc_stream_cancel(events->stream);
    pthread_mutex_unlock(&events->lock);
    pthread_join(events->thread, NULL);
    events->handle = NULL;
    mailbox_deliver(&events->mailbox);
    events_free(events);
}
