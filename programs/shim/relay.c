#include "programs/shim/relay.h"

#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/tree.h"
#include "lib/io/buffered_socket.h"
#include "lib/io/deferred.h"

/* These bound the shim's memory. A call holds at most its window of what the guest has sent. */
enum {
    MOST_CALLS = 8192,
    WIDE_WINDOW = 1 << 20,
    MOST_WIDE = 64,
    LARGEST_LEFT_BEHIND = 4 << 10, /* of output, when a call gives up its place */
    CONGESTED = 1 << 20,
    HIGHEST_CODE = 16,
};

struct call {
    uint64_t number; /* first, as the key of relay->by_number */
    struct relay *relay;
    struct call_stream *stream;
    int64_t due; /* when its command times out, or NEVER */
    size_t guest_credit;
    size_t sent;      /* to the client, and not yet given back as credit */
    bool has_run_dry; /* the guest has used up its credit */
    bool is_wide;
    size_t unconsumed; /* of what the guest has been sent */
    char *last_words;  /* a reason and a text, from when the guest has ended it until its output has left */
    enum rpc_code code;
    LIST_ENTRY(call) link;
};

struct relay {
    const struct relay_events *events;
    void *context;
    struct buffered_socket *socket;
    struct frame_reader reader;
    struct deferred flush;
    bool has_greeted;
    bool is_congested;
    uint64_t last_number;
    void *by_number;
    LIST_HEAD(, call) calls;
    size_t count;
    size_t ended_count; /* those with last words */
    size_t wide_count;
};

static void flush_now(void *context)
{
    struct relay *relay = context;
    buffered_socket_flush(relay->socket);
    bool is_congested = buffer_size(buffered_socket_queue(relay->socket)) > CONGESTED;
    if (is_congested != relay->is_congested)
        relay->events->congested(relay->context, relay->is_congested = is_congested);
}

static void flush_deferred(struct deferred *work)
{
    flush_now(CONTAINER_OF(work, struct relay, flush));
}

/* All the frames of one turn of the loop share a write. */
static struct buffer *queue_of(struct relay *relay)
{
    deferred_schedule(&relay->flush);
    return buffered_socket_queue(relay->socket);
}

static void end_call(struct call *call, enum rpc_code code, const char *reason, const char *text)
{
    struct relay *relay = call->relay;
    struct call_stream *stream = call->stream;
    tree_remove(&relay->by_number, call, by_number);
    LIST_REMOVE(call, link);
    relay->count--;
    relay->wide_count -= call->is_wide;
    relay->ended_count -= !!call->last_words;
    autofree char *last_words = call->last_words; /* which may hold `reason` and `text` */
    free(call);
    stream->ops->finish(stream, code, reason, text);
}

static void end_as_guest_said(struct call *call)
{
    const char *reason = call->last_words;
    end_call(call, call->code, rpc_is_reason(reason) ? reason : NULL, reason + strlen(reason) + 1);
}

static void cancel_call(struct call *call, enum rpc_code code, const char *reason, const char *text)
{
    frame_write(queue_of(call->relay), FRAME_CANCEL, call->number, NULL, 0);
    end_call(call, code, reason, text);
}

/* From the client to the guest. HTTP/2's window is the guest's credit. */

static void client_sent(void *context, const uint8_t *data, size_t size)
{
    struct call *call = context;
    call->unconsumed += size;
    frame_write_data(queue_of(call->relay), call->number, data, size);
}

static void client_ended(void *context)
{
    const struct call *call = context;
    frame_write(queue_of(call->relay), FRAME_END, call->number, NULL, 0);
}

/* A call that is held back by its narrow window gets a wide one, while there are any left. */
static void client_took(void *context, size_t size)
{
    struct call *call = context;
    struct relay *relay = call->relay;
    if (call->last_words) {
        if (!buffer_size(&call->stream->output))
            end_as_guest_said(call);
        return;
    }
    call->sent += size;
    if (call->sent < (call->is_wide ? WIDE_WINDOW : CHANNEL_FIRST_CREDIT) / 4)
        return;
    if (call->has_run_dry && !call->is_wide && relay->wide_count < MOST_WIDE) {
        call->is_wide = true;
        relay->wide_count++;
        call->sent += WIDE_WINDOW - CHANNEL_FIRST_CREDIT;
    }
    frame_write_number(queue_of(relay), FRAME_CREDIT, call->number, call->sent);
    call->guest_credit += call->sent;
    call->sent = 0;
}

static void client_left(void *call)
{
    cancel_call(call, RPC_CANCELLED, NULL, "");
}

void relay_call(struct relay *relay, struct call_stream *stream, const char *path)
{
    static const struct call_stream_events events = {client_sent, client_ended, client_took, client_left};
    if (relay->count == MOST_CALLS) {
        autofree char *text = xformat("a sandbox is limited to %d calls at once", MOST_CALLS);
        stream->ops->finish(stream, RPC_RESOURCE_EXHAUSTED, NULL, text);
        return;
    }
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){.number = ++relay->last_number,
                          .relay = relay,
                          .stream = stream,
                          .due = stream->command_timeout ? clock_now() + stream->command_timeout : NEVER,
                          .guest_credit = CHANNEL_FIRST_CREDIT};
    tree_add(&relay->by_number, call, by_number);
    LIST_INSERT_HEAD(&relay->calls, call, link);
    relay->count++;
    stream->events = &events;
    stream->context = call;
    frame_write(queue_of(relay), FRAME_OPEN, call->number, path, strlen(path));
    relay->events->called(relay->context);
}

void relay_ping(struct relay *relay)
{
    frame_write(queue_of(relay), FRAME_PING, 0, NULL, 0);
}

void relay_ask_for_memory(struct relay *relay, uint64_t limit)
{
    frame_write_number(queue_of(relay), FRAME_LOW_MEMORY, 0, limit);
}

/* Ending one call may end others, whose output then leaves too; so each search begins anew. */
void relay_fail_overdue(struct relay *relay, int64_t time, const char *text)
{
    for (struct call *call = LIST_FIRST(&relay->calls); call;) {
        bool is_overdue = call->due < time;
        if (is_overdue)
            cancel_call(call, RPC_DEADLINE_EXCEEDED, "not-answering", text);
        call = is_overdue ? LIST_FIRST(&relay->calls) : LIST_NEXT(call, link);
    }
}

/* From the guest to the client. Each of these returns what the guest has done wrong, or NULL. */

static const char *take_data(struct call *call, const struct frame *frame)
{
    if (frame->size > call->guest_credit)
        return "sent data for which it had no credit";
    call->guest_credit -= frame->size;
    call->has_run_dry |= !call->guest_credit;
    buffer_add(&call->stream->output, frame->data, frame->size);
    call->stream->ops->flush(call->stream);
    return NULL;
}

static const char *take_credit(struct call *call, uint64_t size)
{
    if (size > call->unconsumed)
        return "gave credit for data that it was never sent";
    call->unconsumed -= size;
    call->stream->ops->consumed(call->stream, size);
    return NULL;
}

static const char *take_status(struct call *call, const struct frame *frame)
{
    if (frame->data[0] > HIGHEST_CODE)
        return "ended a call with a status that gRPC does not have";
    call->code = frame->data[0];
    call->last_words = memcpy(xcalloc(CHANNEL_LARGEST_CONTROL + CALL_LONGEST_STATUS + 1, 1), frame->data + 1,
                              frame->size - 1);
    char *text = call->last_words + strlen(call->last_words) + 1;
    text[CALL_LONGEST_STATUS] = '\0';
    text_make_printable(text);
    call->due = NEVER;
    call->relay->ended_count++;
    if (buffer_size(&call->stream->output) <= LARGEST_LEFT_BEHIND)
        end_as_guest_said(call);
    return NULL;
}

static const char *take_call_frame(struct relay *relay, const struct frame *frame)
{
    if (frame->stream > relay->last_number)
        return "answered a call that nobody made";
    struct call *call = tree_find(&relay->by_number, &frame->stream, by_number);
    if (!call) /* our cancel crossed this frame */
        return NULL;
    if (call->last_words)
        return "went on with a call that it had ended";
    if (frame->kind == FRAME_DATA)
        return take_data(call, frame);
    return frame->kind == FRAME_CREDIT ? take_credit(call, frame_number(frame)) : take_status(call, frame);
}

static const char *take_greeting(struct relay *relay, const struct frame *frame)
{
    if (frame->kind != FRAME_HELLO)
        return "did not begin with a greeting";
    if (frame_number(frame) != CHANNEL_VERSION)
        return "speaks another version of the channel";
    relay->has_greeted = true;
    relay->events->greeted(relay->context);
    return NULL;
}

static const char *take_frame(struct relay *relay, const struct frame *frame)
{
    struct idle_report report;
    if (!relay->has_greeted)
        return take_greeting(relay, frame);
    switch (frame->kind) {
    case FRAME_DATA:
    case FRAME_CREDIT:
    case FRAME_STATUS:
        return take_call_frame(relay, frame);
    case FRAME_PONG:
        return NULL;
    case FRAME_IDLE:
        memcpy(&report, frame->data, sizeof report);
        if (report.last_stream == relay->last_number && relay->count == relay->ended_count)
            relay->events->idle(relay->context, report.wake_ms);
        return NULL;
    case FRAME_MEMORY_FREED:
        relay->events->memory_freed(relay->context);
        return NULL;
    default:
        return "sent a frame of a kind that is not its to send";
    }
}

static void guest_sent(void *context, const uint8_t *data, size_t size)
{
    struct relay *relay = context;
    struct frame frame;
    const char *fault = NULL;
    int status = 0;
    relay->events->heard(relay->context);
    while (!fault && (status = frame_read(&relay->reader, &data, &size, &frame)) > 0)
        fault = take_frame(relay, &frame);
    if (fault || status < 0)
        relay->events->ended(relay->context, fault ? fault : "sent a malformed frame");
}

static void guest_left(void *context)
{
    const struct relay *relay = context;
    relay->events->ended(relay->context, NULL);
}

struct relay *relay_open(uv_loop_t *loop, int fd, const struct relay_events *events, void *context)
{
    static const struct buffered_socket_events socket_events = {guest_sent, flush_now, guest_left};
    autofree struct relay *relay = xmalloc(sizeof *relay);
    *relay = (struct relay){.events = events,
                            .context = context,
                            .socket = buffered_socket_open(loop, fd, false, &socket_events, relay),
                            .flush.run = flush_deferred};
    return relay->socket ? TAKE(relay) : NULL;
}

void relay_close(struct relay *relay, const char *text)
{
    while (!LIST_EMPTY(&relay->calls))
        end_call(LIST_FIRST(&relay->calls), RPC_UNAVAILABLE, NULL, text);
    deferred_cancel(&relay->flush);
    buffered_socket_close(relay->socket);
    free(relay);
}
