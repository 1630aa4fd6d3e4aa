#include "programs/guest/channel.h"

#include <sys/param.h>

#include "lib/base/log.h"
#include "lib/base/tree.h"
#include "lib/io/buffered_socket.h"

enum {
    CREDIT_STEP = CALL_REQUEST_WINDOW / 8,
};

struct stream {
    uint64_t number; /* first, as the key of channel->streams */
    struct call_stream call;
    struct channel *channel;
    uint64_t credit;
    size_t consumed; /* and not yet given back as credit */
    char *status;    /* the payload of its last frame, once it is finished */
    size_t status_size;
    bool is_cancelled;
};

static void flush_now(struct deferred *work)
{
    buffered_socket_flush(CONTAINER_OF(work, struct channel, flush)->socket);
}

/* All the frames of one turn of the loop share a write. */
static struct buffer *queue_of(struct channel *channel)
{
    deferred_schedule(&channel->flush);
    return buffered_socket_queue(channel->socket);
}

void channel_tell(struct channel *channel, enum frame_kind kind, const void *data, size_t size)
{
    frame_write(queue_of(channel), kind, 0, data, size);
}

static void stream_free(struct stream *self)
{
    tree_remove(&self->channel->streams, self, by_number);
    self->channel->open--;
    buffer_clear(&self->call.output);
    free(self->status);
    free(self);
}

/* It may free the stream. */
static void send_output(struct call_stream *call)
{
    struct stream *self = CONTAINER_OF(call, struct stream, call);
    struct channel *channel = self->channel;
    size_t size = MIN(buffer_size(&call->output), self->credit);
    frame_write_data(queue_of(channel), self->number, buffer_data(&call->output), size);
    buffer_drop(&call->output, size);
    self->credit -= size;
    if (!self->status && size) {
        call->events->sent(call->context, size);
    } else if (self->status && !buffer_size(&call->output)) {
        frame_write(queue_of(channel), FRAME_STATUS, self->number, self->status, self->status_size);
        buffered_socket_flush(channel->socket); /* before the handler cleans up, which takes system calls */
        stream_free(self);
    }
}

static void consumed(struct call_stream *call, size_t size)
{
    struct stream *self = CONTAINER_OF(call, struct stream, call);
    self->consumed += size;
    if (self->consumed < CREDIT_STEP)
        return;
    frame_write_number(queue_of(self->channel), FRAME_CREDIT, self->number, self->consumed);
    self->consumed = 0;
}

static void finish(struct call_stream *call, enum rpc_code code, const char *reason, const char *text)
{
    struct stream *self = CONTAINER_OF(call, struct stream, call);
    if (self->is_cancelled) {
        stream_free(self);
        return;
    }
    reason = reason ? reason : "";
    self->status = xformat("%c%s%c%s", (char)code, reason, '\0', text);
    self->status_size = 2 + strlen(reason) + strlen(text);
    send_output(call);
}

static void open_stream(struct channel *channel, const struct frame *frame)
{
    static const struct call_stream_ops ops = {send_output, consumed, finish};
    struct stream *self = xmalloc(sizeof *self);
    *self = (struct stream){
        .number = frame->stream, .call.ops = &ops, .channel = channel, .credit = CHANNEL_FIRST_CREDIT};
    tree_add(&channel->streams, self, by_number);
    channel->open++;
    channel->last_stream = frame->stream;
    autofree char *path = xstrndup((const char *)frame->data, frame->size);
    rpc_serve(channel->service, &self->call, path);
}

static void take_stream_frame(struct stream *self, const struct frame *frame)
{
    struct call_stream *call = &self->call;
    if (frame->kind == FRAME_CREDIT) {
        self->credit += frame_number(frame);
        send_output(call);
    } else if (self->status) {
        if (frame->kind == FRAME_CANCEL)
            stream_free(self);
    } else if (frame->kind == FRAME_DATA) {
        call->events->data(call->context, frame->data, frame->size);
    } else if (frame->kind == FRAME_END) {
        call->events->ended(call->context);
    } else if (frame->kind == FRAME_CANCEL) {
        self->is_cancelled = true;
        call->events->cancelled(call->context);
    }
}

static void take_frame(struct channel *channel, const struct frame *frame)
{
    struct stream *stream = tree_find(&channel->streams, &frame->stream, by_number);
    if (frame->kind == FRAME_OPEN)
        open_stream(channel, frame);
    else if (frame->kind == FRAME_PING)
        channel_tell(channel, FRAME_PONG, NULL, 0);
    else if (frame->kind == FRAME_LOW_MEMORY)
        channel->memory_is_low(channel->context, frame_number(frame));
    else if (stream) /* else its status crossed this frame */
        take_stream_frame(stream, frame);
}

static void shim_left(void *channel)
{
    uv_stop(((struct channel *)channel)->loop);
}

static void received(void *context, const uint8_t *data, size_t size)
{
    struct channel *channel = context;
    struct frame frame;
    int status = 0;
    while ((status = frame_read(&channel->reader, &data, &size, &frame)) > 0)
        take_frame(channel, &frame);
    if (status < 0) {
        log_error("guest: the shim has sent a malformed frame");
        shim_left(channel);
    }
}

int channel_open(struct channel *channel, uv_loop_t *loop, int fd, struct error *err)
{
    static const struct buffered_socket_events events = {.received = received, .ended = shim_left};
    channel->loop = loop;
    channel->flush.run = flush_now;
    channel->socket = buffered_socket_open(loop, fd, false, &events, channel);
    if (!channel->socket)
        return error_set(err, ENOTSOCK, "its stdin is not a channel to a shim");
    channel_tell(channel, FRAME_HELLO, &(uint64_t){CHANNEL_VERSION}, sizeof(uint64_t));
    return 0;
}
