#include "lib/rpc/call.h"

#include <grpc/support/alloc.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/rpc/internal.h"
#include "lib/rpc/server.h"

struct outgoing {
    grpc_byte_buffer *buffer;
    STAILQ_ENTRY(outgoing) link;
};

struct rpc_call {
    grpc_call *grpc;
    struct rpc_loop *loop;
    const struct rpc_method *method;
    struct rpc_call_events events;
    void *context;
    unsigned references; /* the handler, and each batch */

    struct rpc_tag closed;
    int was_cancelled;

    struct rpc_tag received;
    grpc_byte_buffer *incoming;
    void *request;

    struct rpc_tag sent;
    STAILQ_HEAD(, outgoing) queue; /* while `sending`, its first entry is on its way */
    size_t queued;
    bool sending;
    bool sent_headers;
    bool finished;
    bool sent_status;
    enum rpc_code code;
    grpc_slice details;
};

static void unreference(struct rpc_call *call)
{
    if (--call->references)
        return;
    rpc_message_free(call->request);
    grpc_slice_unref(call->details);
    grpc_call_unref(call->grpc);
    free(call);
}

static void start(struct rpc_call *call, const grpc_op *ops, size_t count, struct rpc_tag *tag,
                  void (*done)(struct rpc_tag *, bool))
{
    call->references++;
    rpc_start_batch(call->grpc, ops, count, rpc_tag_arm(tag, call->loop, done));
}

static void was_sent(struct rpc_tag *tag, bool succeeded);

static void end_send(struct rpc_call *call)
{
    call->sending = false;
    if (call->queued) {
        autofree struct outgoing *first = STAILQ_FIRST(&call->queue);
        STAILQ_REMOVE_HEAD(&call->queue, link);
        grpc_byte_buffer_destroy(first->buffer);
        call->queued--;
    }
}

/* Headers, the last message and the status share a batch when they can, and so one write. That one always
 * ends on the loop, since it keeps the call alive until then. */
static void send_first(struct rpc_call *call)
{
    grpc_op ops[3];
    size_t count = 0;
    if (!call->sent_headers)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA};
    if (call->queued)
        ops[count++] =
            (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {STAILQ_FIRST(&call->queue)->buffer}};
    call->sent_status = call->finished && call->queued <= 1;
    if (call->sent_status)
        ops[count++] =
            (grpc_op){.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                      .data.send_status_from_server = {.status = (grpc_status_code)call->code,
                                                       .status_details = call->code ? &call->details : NULL}};
    call->sent_headers = call->sending = true;
    if (call->sent_status)
        start(call, ops, count, &call->sent, was_sent);
    else if (rpc_try_batch(call->grpc, ops, count, rpc_tag_arm(&call->sent, call->loop, was_sent)))
        end_send(call);
    else
        call->references++;
}

static void send_next(struct rpc_call *call)
{
    while (!call->sending && !call->sent_status && (call->queued || call->finished))
        send_first(call);
}

static void was_sent(struct rpc_tag *tag, bool succeeded)
{
    (void)succeeded; /* a failure means that the client has gone, which was_closed() reports */
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, sent);
    end_send(call);
    send_next(call);
    if (!call->sending && call->events.drained)
        call->events.drained(call->context);
    unreference(call);
}

static void enqueue(struct rpc_call *call, const void *response)
{
    struct outgoing *outgoing = xcalloc(1, sizeof *outgoing);
    outgoing->buffer = rpc_pack(response, call->method->sensitive);
    STAILQ_INSERT_TAIL(&call->queue, outgoing, link);
    call->queued++;
}

size_t rpc_call_send(struct rpc_call *call, const void *response)
{
    enqueue(call, response);
    send_next(call);
    return call->queued;
}

static void finish(struct rpc_call *call)
{
    call->events = (struct rpc_call_events){0};
    call->finished = true;
    send_next(call);
    unreference(call);
}

void rpc_call_reply(struct rpc_call *call, const void *last_response)
{
    enqueue(call, last_response);
    finish(call);
}

void rpc_call_fail(struct rpc_call *call, enum rpc_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *whole = xvformat(format, arguments);
    va_end(arguments);

    autofree char *text = xstrndup(whole, 1000); /* clients refuse trailers that are much longer */
    text_make_printable(text);
    call->code = code;
    call->details = grpc_slice_from_copied_string(text);
    finish(call);
}

static void was_received(struct rpc_tag *tag, bool succeeded)
{
    (void)succeeded;
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, received);
    bool arrived = call->incoming;
    void *request = rpc_unpack(TAKE(call->incoming), call->method->request, call->method->sensitive);
    if (!call->events.received) {
        rpc_message_free(request);
    } else {
        if (arrived && !request)
            grpc_call_cancel_with_status(call->grpc, GRPC_STATUS_INVALID_ARGUMENT, "a request is malformed",
                                         NULL);
        call->request = request;
        call->events.received(call->context, request);
    }
    unreference(call);
}

void rpc_call_receive(struct rpc_call *call)
{
    rpc_message_free(TAKE(call->request));
    const grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->incoming}};
    start(call, &op, 1, &call->received, was_received);
}

void rpc_call_listen(struct rpc_call *call, const struct rpc_call_events *events, void *context)
{
    call->events = *events;
    call->context = context;
}

const struct rpc_method *rpc_call_method(const struct rpc_call *call)
{
    return call->method;
}

char *rpc_call_peer_name(const struct rpc_call *call)
{
    grpc_auth_context *context = grpc_call_auth_context(call->grpc);
    grpc_auth_property_iterator names =
        grpc_auth_context_find_properties_by_name(context, GRPC_X509_CN_PROPERTY_NAME);
    const grpc_auth_property *name = grpc_auth_property_iterator_next(&names);
    char *result = name ? rpc_text((ProtobufCBinaryData){name->value_length, (uint8_t *)name->value}) : NULL;
    grpc_auth_context_release(context);
    return result;
}

/* libgrpc writes "ipv4:192.0.2.1:5", or "ipv6:%5B::1%5D:5". */
char *rpc_call_peer_address(const struct rpc_call *call)
{
    char *peer = grpc_call_get_peer(call->grpc);
    const char *four = text_after(peer, "ipv4:");
    const char *six = text_after(peer, "ipv6:%5B");
    char *result = four ? xstrdup(four) : NULL;
    if (six)
        result = xformat("[%.*s]%s", (int)strcspn(six, "%"), six, strrchr(six, ':'));
    gpr_free(peer);
    return result;
}

static void was_closed(struct rpc_tag *tag, bool succeeded)
{
    (void)succeeded;
    struct rpc_call *call = CONTAINER_OF(tag, struct rpc_call, closed);
    if (call->events.cancelled) /* it closed before the handler finished it */
        call->events.cancelled(call->context);
    unreference(call);
}

void rpc_call_dispatch(struct rpc_loop *loop, grpc_call *grpc, grpc_byte_buffer *payload,
                       const struct rpc_route *route, void *context)
{
    struct rpc_call *call = xmalloc(sizeof *call);
    *call = (struct rpc_call){.grpc = grpc, .loop = loop, .references = 1, .details = grpc_empty_slice()};
    STAILQ_INIT(&call->queue);
    const grpc_op op = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                        .data.recv_close_on_server = {&call->was_cancelled}};
    start(call, &op, 1, &call->closed, was_closed);

    if (!route) {
        rpc_call_fail(call, RPC_UNIMPLEMENTED, "this version of warmcell has no such method here");
        return;
    }
    call->method = route->method;
    call->request = rpc_unpack(payload, call->method->request, call->method->sensitive);
    if (call->request)
        route->handle(call, call->request, context);
    else
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "the request is missing, malformed or too large");
}
