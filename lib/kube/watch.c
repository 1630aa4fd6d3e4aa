#include "lib/kube/watch.h"

#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/kube/names.h"

enum {
    PAGE_SIZE = 500,
    SHORTEST_WATCH = 300, /* seconds; each lasts up to twice that, so that pools do not renew together */
    QUIET_FAILURES = 2,   /* a server that is only being replaced is no trouble */
};

struct watch {
    struct kube *kube;
    const struct warmcell_host *host;
    const struct watch_events *events;
    void *context;
    char *query;
    char *version; /* where the next watch starts; NULL when a list must come first */
    struct kube_call *call;
    warmcell_handle retry, reading;
    struct inbox inbox;
    int64_t began;
    unsigned failures;
};

char *owned_in(const char *collection, const struct warmcell_host *host)
{
    return xformat("%s?labelSelector=" LABEL_OWNER "%%3D%s", collection, host->owner);
}

const char *sandbox_of(const json_t *object)
{
    const char *id = DIG_TEXT(object, "metadata", "labels", LABEL_SANDBOX);
    const char *name = text_after(DIG_TEXT(object, "metadata", "name"), NAME_PREFIX);
    const char *suffix = name && is_sandbox_id(id) ? text_after(name, id) : NULL;
    return suffix && (!suffix[0] || strcmp(suffix, POD_SUFFIX) == 0) ? id : NULL;
}

static char *escape(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    char *copy = xstrdup(escaped ? escaped : "");
    curl_free(escaped);
    return copy;
}

static void note_version(struct watch *self, const json_t *object)
{
    const char *version = DIG_TEXT(object, "metadata", "resourceVersion");
    free(self->version);
    self->version = version[0] ? escape(version) : NULL;
}

static void proceed(void *context);

static void proceed_later(struct watch *self)
{
    self->retry = self->host->timer(self->host, kube_backoff(self->host, self->failures++), proceed, self);
}

static void list_page(struct watch *self, const char *position);

static void page_listed(void *context, const struct kube_reply *reply)
{
    struct watch *self = context;
    const json_t *items = DIG(reply->body, "items");
    if (!reply->ok || !items) {
        if (reply->status != HTTP_GONE) /* which says only that the pages took too long */
            self->events->trouble(self->context,
                                  reply->ok ? "the API server sent no list" : reply->error.text);
        proceed_later(self);
        return;
    }
    for (size_t i = 0; i < json_array_size(items); i++)
        self->events->changed(self->context, json_array_get(items, i));
    const char *position = DIG_TEXT(reply->body, "metadata", "continue");
    if (position[0]) {
        list_page(self, position);
        return;
    }
    note_version(self, reply->body);
    self->events->listed(self->context);
    if (self->version)
        proceed(self);
    else
        proceed_later(self);
}

static void list_page(struct watch *self, const char *position)
{
    autofree char *escaped = escape(position);
    autofree char *path =
        xformat("%s&limit=%d%s%s", self->query, PAGE_SIZE, position[0] ? "&continue=" : "", escaped);
    kube_send(
        self->kube, &self->call,
        &(struct kube_request){.path = path, .timeout = 2 * SECOND, .done = page_listed, .context = self});
}

/* A bookmark only moves the version on. After an error, such as 410 Gone, or a line that is no event, nobody
 * knows what was missed. */
static void take_event(struct watch *self, const json_t *event)
{
    const char *type = DIG_TEXT(event, "type");
    const json_t *object = DIG(event, "object");
    if (strcmp(type, "ADDED") == 0 || strcmp(type, "MODIFIED") == 0)
        self->events->changed(self->context, object);
    else if (strcmp(type, "DELETED") == 0)
        self->events->removed(self->context, object);
    else if (strcmp(type, "BOOKMARK") != 0)
        object = NULL;
    note_version(self, object);
}

static void read_events(struct watch *self)
{
    struct inbox *inbox = &self->inbox;
    size_t used = 0;
    self->host->cancel(self->host, self->reading);
    self->reading = 0;
    for (const char *end = NULL;
         self->version && used < inbox->size && (end = memchr(inbox->data + used, '\n', inbox->size - used));
         used = (size_t)(end + 1 - inbox->data)) {
        json_auto_t *event = json_loadb(inbox->data + used, (size_t)(end - inbox->data) - used, 0, NULL);
        take_event(self, event);
    }
    inbox->size -= used;
    if (used)
        memmove(inbox->data, inbox->data + used, inbox->size);
}

static void watch_ended(void *context, const struct kube_reply *reply)
{
    struct watch *self = context;
    read_events(self);
    if (self->host->now(self->host) - self->began > 15 * SECOND) /* longer than a failure to connect takes */
        self->failures = 0;
    if (reply->status == HTTP_GONE)
        free(TAKE(self->version));
    else if (!reply->ok && self->failures >= QUIET_FAILURES)
        self->events->trouble(self->context, reply->error.text);
    proceed_later(self);
}

static void events_came(void *context)
{
    struct watch *self = context;
    read_events(self);
    if (self->version)
        return;
    kube_cancel(&self->call);
    watch_ended(self, &(struct kube_reply){.status = HTTP_GONE});
}

static bool receive(void *context, const char *data, size_t size)
{
    struct watch *self = context;
    if (!self->reading)
        self->reading = self->host->timer(self->host, 0, events_came, self);
    return inbox_add(&self->inbox, data, size);
}

static void proceed(void *context)
{
    struct watch *self = context;
    if (!self->version) {
        self->events->listing(self->context);
        list_page(self, "");
        return;
    }
    uint16_t chance = 0;
    self->host->random(self->host, &chance, sizeof chance);
    int seconds = SHORTEST_WATCH + chance % SHORTEST_WATCH;
    autofree char *path =
        xformat("%s&watch=true&allowWatchBookmarks=true&resourceVersion=%s&timeoutSeconds=%d", self->query,
                self->version, seconds);
    self->inbox.size = 0;
    self->began = self->host->now(self->host);
    kube_send(self->kube, &self->call,
              &(struct kube_request){.path = path,
                                     .time_limit = seconds * SECOND + MINUTE,
                                     .stream = receive,
                                     .done = watch_ended,
                                     .context = self});
}

struct watch *watch_start(struct kube *kube, const struct warmcell_host *host, const char *collection,
                          const struct watch_events *events, void *context)
{
    struct watch *self = xmalloc(sizeof *self);
    *self = (struct watch){.kube = kube,
                           .host = host,
                           .events = events,
                           .context = context,
                           .query = owned_in(collection, host)};
    proceed(self);
    return self;
}

void watch_stop(struct watch *self)
{
    if (!self)
        return;
    kube_cancel(&self->call);
    self->host->cancel(self->host, self->retry);
    self->host->cancel(self->host, self->reading);
    free(self->inbox.data);
    free(self->version);
    free(self->query);
    free(self);
}
