#include "lib/rpc/call.h"

#include <endian.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/io/deferred.h"

/* What gRPC puts before each message. */
struct __attribute__((packed)) prefix {
    uint8_t is_compressed;
    uint32_t length; /* big-endian */
};

struct rpc_call {
    struct deferred step;
    const struct rpc_service *service;
    const struct rpc_route *route;
    struct call_stream *stream; /* NULL once the call is finished or cancelled */
    struct rpc_call_events events;
    void *context;

    struct buffer input;
    size_t consumed; /* how much of `input` the stream has been told of */
    void *request;
    size_t queued;

    bool wants_request;
    bool input_ended;
    bool has_handler;
    bool finished;
    bool owes_cancelled;
    bool owes_drained;
};

static void end_stream(struct rpc_call *call, enum rpc_code code, const char *reason, const char *text)
{
    struct call_stream *stream = TAKE(call->stream);
    if (stream)
        stream->ops->finish(stream, code, reason, text);
    deferred_schedule(&call->step);
}

/* To the handler, it looks as if the client had left. */
static void abandon(struct rpc_call *call, enum rpc_code code, const char *text)
{
    call->finished |= !call->has_handler;
    call->owes_cancelled = true;
    end_stream(call, code, NULL, text);
}

static void consume_through(struct rpc_call *call, size_t offset)
{
    if (offset <= call->consumed)
        return;
    call->stream->ops->consumed(call->stream, offset - call->consumed);
    call->consumed = offset;
}

/* Returns whether `request` now holds the next one, or is NULL for the end. A request that is too large is
 * refused by its prefix, before it takes any memory. */
static bool take_request(struct rpc_call *call)
{
    struct prefix prefix = {0};
    size_t size = buffer_size(&call->input);
    if (size >= sizeof prefix)
        memcpy(&prefix, buffer_data(&call->input), sizeof prefix);
    size_t length = be32toh(prefix.length);
    if (prefix.is_compressed) {
        abandon(call, RPC_UNIMPLEMENTED, "a request must not be compressed");
        return false;
    }
    if (length > call->service->largest_request) {
        autofree char *text = xformat("a request is limited to %zu bytes", call->service->largest_request);
        abandon(call, RPC_RESOURCE_EXHAUSTED, text);
        return false;
    }

    size_t whole = sizeof prefix + length;
    if (size >= whole) {
        call->request = rpc_message_unpack(call->route->method->request,
                                           buffer_data(&call->input) + sizeof prefix, length);
        consume_through(call, whole);
        buffer_drop(&call->input, whole);
        call->consumed -= whole;
    } else if (!call->input_ended) {
        consume_through(call, size);
        return false;
    }
    if (call->request || (!size && call->has_handler))
        return true;
    abandon(call, RPC_INVALID_ARGUMENT, "a request is missing or malformed");
    return false;
}

static void deliver_request(struct rpc_call *call)
{
    const struct rpc_service *service = call->service;
    bool is_first = !call->has_handler;
    call->wants_request = false;
    call->has_handler = true;
    if (is_first && service->intercept)
        service->intercept(call, call->route, call->request, service->context);
    else if (is_first)
        call->route->handle(call, call->request, service->context);
    else if (call->events.received)
        call->events.received(call->context, call->request);
}

static void notify(const struct rpc_call *call, bool *owed, void (*event)(void *context))
{
    bool is_due = *owed && event && !call->finished;
    *owed = false;
    if (is_due)
        event(call->context);
}

/* Every callback of a handler runs from here, and so never inside a call of its own. */
static void step(struct deferred *work)
{
    struct rpc_call *call = CONTAINER_OF(work, struct rpc_call, step);
    if (call->finished) {
        rpc_message_free(call->request);
        buffer_clear(&call->input);
        free(call);
        return;
    }
    notify(call, &call->owes_cancelled, call->events.cancelled);
    notify(call, &call->owes_drained, call->events.drained);
    if (call->wants_request && !call->finished && (!call->stream || take_request(call)))
        deliver_request(call);
}

static void data_arrived(void *context, const uint8_t *data, size_t size)
{
    struct rpc_call *call = context;
    buffer_add(&call->input, data, size);
    if (call->wants_request)
        deferred_schedule(&call->step);
}

static void input_ended(void *context)
{
    struct rpc_call *call = context;
    call->input_ended = true;
    deferred_schedule(&call->step);
}

static void output_sent(void *context, size_t size)
{
    (void)size;
    struct rpc_call *call = context;
    if (buffer_size(&call->stream->output))
        return;
    call->queued = 0;
    call->owes_drained = true;
    deferred_schedule(&call->step);
}

static void cancelled(void *call)
{
    abandon(call, RPC_CANCELLED, "");
}

void rpc_serve(const struct rpc_service *service, struct call_stream *stream, const char *path)
{
    static const struct call_stream_events events = {data_arrived, input_ended, output_sent, cancelled};
    const struct rpc_route *route = service->routes;
    while (route->method && strcmp(route->method->path, path) != 0)
        route++;
    if (!route->method) {
        stream->ops->finish(stream, RPC_UNIMPLEMENTED, NULL,
                            "this version of warmcell has no such method here");
        return;
    }
    struct rpc_call *call = xmalloc(sizeof *call);
    *call = (struct rpc_call){.step.run = step,
                              .service = service,
                              .route = route,
                              .stream = stream,
                              .input.sensitive = route->method->sensitive,
                              .wants_request = true};
    stream->output.sensitive = route->method->sensitive;
    stream->events = &events;
    stream->context = call;
}

void rpc_call_listen(struct rpc_call *call, const struct rpc_call_events *events, void *context)
{
    call->events = *events;
    call->context = context;
}

void rpc_call_receive(struct rpc_call *call)
{
    rpc_message_free(TAKE(call->request));
    call->wants_request = true;
    deferred_schedule(&call->step);
}

const struct rpc_peer *rpc_call_peer(const struct rpc_call *call)
{
    return call->stream->peer;
}

static void enqueue(struct rpc_call *call, const void *response)
{
    size_t length = protobuf_c_message_get_packed_size(response);
    const struct prefix prefix = {.length = htobe32((uint32_t)length)};
    uint8_t *bytes = buffer_extend(&call->stream->output, sizeof prefix + length);
    protobuf_c_message_pack(response, mempcpy(bytes, &prefix, sizeof prefix));
}

size_t rpc_call_send(struct rpc_call *call, const void *response)
{
    if (!call->stream)
        return 0;
    enqueue(call, response);
    call->queued++;
    call->stream->ops->flush(call->stream);
    return call->queued;
}

void rpc_call_reply(struct rpc_call *call, const void *last_response)
{
    if (call->stream)
        enqueue(call, last_response);
    call->finished = true;
    end_stream(call, RPC_OK, NULL, "");
}

void rpc_call_refuse(struct rpc_call *call, enum rpc_code code, const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *whole = xvformat(format, arguments);
    va_end(arguments);

    autofree char *text = xstrndup(whole, CALL_LONGEST_STATUS);
    text_make_printable(text);
    call->finished = true;
    end_stream(call, code, reason, text);
}
