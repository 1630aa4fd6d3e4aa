#include "lib/rpc_server/http2.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "lib/rpc_server/headers.h"

enum {
    LONGEST_PATH = 255,
    FRAME_HEADER = 9,
    CONNECTION_WINDOW = 1 << 30, /* only the streams' own windows hold a client back */
    MOST_STREAMS = 1 << 16,
    DEADLINE_GRACE_MS = 100,
};

struct http2 {
    nghttp2_session *session;
    uv_loop_t *loop;
    const struct http2_events *events;
    void *context;
    LIST_HEAD(, stream) streams;

    /* During http2_send(). */
    struct buffer *output;
    size_t limit;
};

/* It is freed when nghttp2 has closed it and its taker has finished it. */
struct stream {
    struct call_stream call;
    struct http2 *http2; /* NULL once it is closed */
    int32_t id;
    char *path;
    uint64_t timeout_ms;
    uv_timer_t *deadline; /* may be NULL */
    bool is_taken;
    bool has_responded;
    char status[4]; /* empty until it is finished */
    char *message;  /* these two are NULL for a call that succeeds */
    char *details;
    LIST_ENTRY(stream) link;
};

#define HEADER(name, value) \
    { \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, strlen(value), NGHTTP2_NV_FLAG_NONE \
    }
#define RESPONSE_HEADERS \
    HEADER(":status", "200"), HEADER("content-type", "application/grpc"), \
        HEADER("grpc-accept-encoding", "identity")
#define STATUS_HEADERS(stream) \
    HEADER("grpc-status", (stream)->status), HEADER("grpc-message", (stream)->message ?: ""), \
        HEADER(RPC_DETAILS_HEADER, (stream)->details ?: "")
/* How many of an array that ends with STATUS_HEADERS are to be sent. */
#define HEADER_COUNT(stream, array) (ARRAY_SIZE(array) - ((stream)->message ? 0 : 2))

static struct stream *find(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void stream_free(struct stream *self)
{
    buffer_clear(&self->call.output);
    free(self->path);
    free(self->message);
    free(self->details);
    free(self);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void stream_close(struct stream *self)
{
    LIST_REMOVE(self, link);
    if (self->deadline)
        uv_close((uv_handle_t *)self->deadline, free_handle);
    self->http2 = NULL;
    self->call.peer = NULL;
    if (self->is_taken)
        self->call.events->cancelled(self->call.context);
    else
        stream_free(self);
}

static void reset(struct stream *self, uint32_t code)
{
    nghttp2_submit_rst_stream(self->http2->session, NGHTTP2_FLAG_NONE, self->id, code);
    self->http2->events->output_waits(self->http2->context, false);
}

/* From the taker to the client. */

static ssize_t measure_data(nghttp2_session *session, int32_t id, uint8_t *unused, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)unused, (void)context;
    const struct stream *self = source->ptr;
    size_t size = buffer_size(&self->call.output);
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (self->is_taken || size > room)
        return size ? (ssize_t)MIN(size, room) : NGHTTP2_ERR_DEFERRED;

    const nghttp2_nv trailers[] = {STATUS_HEADERS(self)};
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(session, id, trailers, HEADER_COUNT(self, trailers)) == 0
               ? (ssize_t)size
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int write_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header, size_t size,
                      nghttp2_data_source *source, void *context)
{
    (void)session, (void)frame;
    const struct http2 *http2 = context;
    struct stream *self = source->ptr;
    if (buffer_size(http2->output) >= http2->limit)
        return NGHTTP2_ERR_WOULDBLOCK;
    buffer_add(http2->output, header, FRAME_HEADER);
    buffer_add(http2->output, buffer_data(&self->call.output), size);
    buffer_drop(&self->call.output, size);
    if (self->is_taken)
        self->call.events->sent(self->call.context, size);
    return 0;
}

static ssize_t write_frame(nghttp2_session *session, const uint8_t *data, size_t size, int flags,
                           void *context)
{
    (void)session, (void)flags;
    const struct http2 *http2 = context;
    if (buffer_size(http2->output) >= http2->limit)
        return NGHTTP2_ERR_WOULDBLOCK;
    buffer_add(http2->output, data, size);
    return (ssize_t)size;
}

/* A client that is still sending when its call has ended is told to stop. */
static int frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_NO_ERROR);
    return 0;
}

static void respond(struct stream *self)
{
    nghttp2_session *session = self->http2->session;
    if (self->has_responded) {
        nghttp2_session_resume_data(session, self->id);
    } else if (self->is_taken || buffer_size(&self->call.output)) {
        const nghttp2_nv headers[] = {RESPONSE_HEADERS};
        nghttp2_submit_response(session, self->id, headers, ARRAY_SIZE(headers),
                                &(nghttp2_data_provider){.source.ptr = self, .read_callback = measure_data});
    } else {
        const nghttp2_nv headers[] = {RESPONSE_HEADERS, STATUS_HEADERS(self)};
        nghttp2_submit_response(session, self->id, headers, HEADER_COUNT(self, headers), NULL);
    }
    self->has_responded = true;
    self->http2->events->output_waits(self->http2->context, !self->is_taken); /* which may free the stream */
}

static void flush(struct call_stream *call)
{
    struct stream *self = CONTAINER_OF(call, struct stream, call);
    if (self->http2)
        respond(self);
}

static void consumed(struct call_stream *call, size_t size)
{
    struct stream *self = CONTAINER_OF(call, struct stream, call);
    if (!self->http2)
        return;
    nghttp2_session_consume_stream(self->http2->session, self->id, size);
    self->http2->events->output_waits(self->http2->context, false);
}

static void finish(struct call_stream *call, enum rpc_code code, const char *reason, const char *text)
{
    struct stream *self = CONTAINER_OF(call, struct stream, call);
    if (!self->http2) {
        stream_free(self);
        return;
    }
    self->is_taken = false;
    snprintf(self->status, sizeof self->status, "%u", code % 100);
    if (code != RPC_OK) {
        self->message = header_message(text);
        self->details = header_details(code, reason ? reason : rpc_plain_reason(code), text);
    }
    respond(self);
}

/* From the client to the taker. */

static int headers_began(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    static const struct call_stream_ops ops = {flush, consumed, finish};
    struct http2 *http2 = context;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct stream *self = xmalloc(sizeof *self);
    *self = (struct stream){.call.ops = &ops, .http2 = http2, .id = frame->hd.stream_id};
    LIST_INSERT_HEAD(&http2->streams, self, link);
    return nghttp2_session_set_stream_user_data(session, self->id, self);
}

/* nghttp2 has checked the header, and ends its name and its value with NUL. */
static int header_arrived(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                          size_t name_length, const uint8_t *value, size_t length, uint8_t flags,
                          void *context)
{
    (void)name_length, (void)flags, (void)context;
    struct stream *self = find(session, frame->hd.stream_id);
    if (!self)
        return 0;
    if (strcmp((const char *)name, ":path") == 0 && !self->path)
        self->path = xstrndup((const char *)value, LONGEST_PATH);
    else if (strcmp((const char *)name, "grpc-timeout") == 0)
        self->timeout_ms = header_timeout_ms(value, length);
    else if (strcmp((const char *)name, RPC_COMMAND_TIMEOUT_HEADER) == 0)
        self->call.command_timeout = header_number(value, length);
    return 0;
}

/* The client's own timer has run out a little earlier, unless the client is stopped or gone. */
static void deadline_passed(uv_timer_t *timer)
{
    reset(timer->data, NGHTTP2_CANCEL);
}

static void begin_call(struct stream *self)
{
    struct http2 *http2 = self->http2;
    if (self->timeout_ms) {
        self->deadline = xmalloc(sizeof *self->deadline);
        uv_timer_init(http2->loop, self->deadline);
        self->deadline->data = self;
        uv_update_time(http2->loop);
        uv_timer_start(self->deadline, deadline_passed, self->timeout_ms + DEADLINE_GRACE_MS, 0);
    }
    self->is_taken = true;
    http2->events->call_began(http2->context, &self->call, self->path ? self->path : "");
}

static int frame_arrived(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    const struct http2 *http2 = context;
    if (frame->hd.type == NGHTTP2_SETTINGS)
        http2->events->greeted(http2->context);
    struct stream *self = find(session, frame->hd.stream_id);
    if (!self || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        begin_call(self);
    if (self->is_taken && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        self->call.events->ended(self->call.context);
    return 0;
}

static int data_arrived(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t size,
                        void *context)
{
    (void)flags, (void)context;
    const struct stream *self = find(session, id);
    nghttp2_session_consume_connection(session, size);
    if (self && self->is_taken)
        self->call.events->data(self->call.context, data, size);
    return 0;
}

static int stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)code, (void)context;
    struct stream *self = find(session, id);
    if (self)
        stream_close(self);
    return 0;
}

/* The connection. */

static nghttp2_session *new_session(struct http2 *http2)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, headers_began);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, header_arrived);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, frame_arrived);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, data_arrived);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, stream_closed);
    nghttp2_session_callbacks_set_send_callback(callbacks, write_frame);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, frame_sent);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_closed_streams(options, true);
    /* By default it sends away a client that cancels a thousand calls, as one with that many may. */
    nghttp2_option_set_stream_reset_rate_limit(options, MOST_STREAMS, MOST_STREAMS);
    if (nghttp2_session_server_new2(&session, callbacks, http2, options) != 0)
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return session;
}

struct http2 *http2_new(uv_loop_t *loop, const struct http2_events *events, void *context)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, CALL_REQUEST_WINDOW},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS}};
    struct http2 *http2 = xmalloc(sizeof *http2);
    *http2 =
        (struct http2){.session = new_session(http2), .loop = loop, .events = events, .context = context};
    nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, settings, ARRAY_SIZE(settings));
    nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    return http2;
}

void http2_free(struct http2 *http2)
{
    while (!LIST_EMPTY(&http2->streams))
        stream_close(LIST_FIRST(&http2->streams));
    nghttp2_session_del(http2->session);
    free(http2);
}

bool http2_receive(struct http2 *http2, const uint8_t *data, size_t size)
{
    return nghttp2_session_mem_recv(http2->session, data, size) >= 0;
}

int http2_send(struct http2 *http2, struct buffer *output, size_t limit)
{
    http2->output = output;
    http2->limit = limit;
    return nghttp2_session_send(http2->session) != 0 ? -1 : buffer_size(output) >= limit;
}

void http2_drain(struct http2 *http2)
{
    nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(http2->session), NGHTTP2_NO_ERROR, NULL, 0);
    http2->events->output_waits(http2->context, false);
}

bool http2_is_done(const struct http2 *http2)
{
    return !nghttp2_session_want_read(http2->session) && !nghttp2_session_want_write(http2->session);
}
