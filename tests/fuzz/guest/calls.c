#include "tests/fuzz/guest/calls.h"

#include <assert.h>
#include <string.h>
#include <sys/queue.h>

struct rpc_call {
    const struct rpc_method *method;
    struct rpc_call_events events;
    void *context;
    void *request;
    size_t queued;
    bool receiving;
    bool cancelled;
    bool finished;
    LIST_ENTRY(rpc_call) link;
};

char calls_secret[33];
static LIST_HEAD(, rpc_call) calls; /* the latest first */

/* Not with memmem(), whose arguments libFuzzer would copy into its inputs. */
bool calls_has_secret(const uint8_t *data, size_t size)
{
    const size_t length = sizeof calls_secret - 1;
    for (size_t start = 0; start + length <= size; start++) {
        size_t same = 0;
        while (same < length && data[start + same] == (uint8_t)calls_secret[same])
            same++;
        if (same == length)
            return true;
    }
    return false;
}

void rpc_call_listen(struct rpc_call *call, const struct rpc_call_events *events, void *context)
{
    assert(!call->finished);
    call->events = *events;
    call->context = context;
}

void rpc_call_receive(struct rpc_call *call)
{
    assert(!call->finished && !call->receiving);
    rpc_message_free(TAKE(call->request));
    call->receiving = true;
}

size_t rpc_call_send(struct rpc_call *call, const void *response)
{
    assert(!call->finished && ((const ProtobufCMessage *)response)->descriptor == call->method->response);
    autofree uint8_t *wire = xmalloc(protobuf_c_message_get_packed_size(response));
    size_t size = protobuf_c_message_pack(response, wire);
    automessage void *again = rpc_message_unpack(call->method->response, wire, size);
    assert(again && !calls_has_secret(wire, size));
    return ++call->queued;
}

static void finish(struct rpc_call *call)
{
    assert(!call->finished);
    call->finished = true;
    call->receiving = false;
    call->events = (struct rpc_call_events){0};
}

void rpc_call_reply(struct rpc_call *call, const void *last_response)
{
    rpc_call_send(call, last_response);
    finish(call);
}

void rpc_call_refuse(struct rpc_call *call, enum rpc_code code, const char *reason, const char *format, ...)
{
    assert(!reason || rpc_is_reason(reason));
    va_list arguments;
    va_start(arguments, format);
    autofree char *text = xvformat(format, arguments);
    va_end(arguments);
    assert(code == RPC_OK || text[0]);
    finish(call);
}

void calls_start(const struct rpc_route *route, void *context, const uint8_t *request, size_t size)
{
    void *message = rpc_message_unpack(route->method->request, request, size);
    if (!message)
        return;
    struct rpc_call *call = xmalloc(sizeof *call);
    *call = (struct rpc_call){.method = route->method, .request = message};
    LIST_INSERT_HEAD(&calls, call, link);
    route->handle(call, message, context);
}

static void deliver(struct rpc_call *call, const uint8_t *request, size_t size)
{
    call->receiving = false;
    call->request = request ? rpc_message_unpack(call->method->request, request, size) : NULL;
    if (call->events.received)
        call->events.received(call->context, call->request);
}

void calls_continue(const uint8_t *request, size_t size)
{
    struct rpc_call *call = LIST_FIRST(&calls);
    while (call && !call->receiving)
        call = LIST_NEXT(call, link);
    if (call)
        deliver(call, request, size);
}

bool calls_cancel(void)
{
    struct rpc_call *call = LIST_FIRST(&calls);
    while (call && call->cancelled)
        call = LIST_NEXT(call, link);
    if (!call)
        return false;
    call->cancelled = true;
    if (call->events.cancelled)
        call->events.cancelled(call->context);
    return true;
}

size_t calls_settle(void)
{
    size_t open = 0;
    for (struct rpc_call *call = LIST_FIRST(&calls), *next = NULL; call; call = next) {
        next = LIST_NEXT(call, link);
        bool had_queue = call->queued;
        call->queued = 0;
        if (had_queue && call->events.drained)
            call->events.drained(call->context);
        if (call->cancelled && call->receiving)
            deliver(call, NULL, 0);
        open += !call->finished;
        if (!call->finished)
            continue;
        LIST_REMOVE(call, link);
        rpc_message_free(call->request);
        free(call);
    }
    return open;
}
