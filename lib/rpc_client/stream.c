#include "lib/rpc_client/stream.h"

#include "lib/base/clock.h"
#include "lib/rpc_client/internal.h"

/* A batch's tag is the address of the field that it fills or empties. */
struct rpc_stream {
    grpc_completion_queue *queue;
    struct rpc_exchange exchange;
    bool sent_headers;
    bool closed;
    bool has_headers;
    bool has_status;
};

static bool await(grpc_completion_queue *queue, void *tag)
{
    return grpc_completion_queue_pluck(queue, tag, rpc_deadline(NEVER), NULL).success;
}

void *rpc_unary(struct rpc_client *client, const struct rpc_method *method, const void *request,
                int64_t timeout, struct rpc_status *status)
{
    grpc_completion_queue *queue = grpc_completion_queue_create_for_pluck(NULL);
    struct rpc_exchange exchange = {0};
    rpc_exchange_begin(&exchange, client, method, queue, timeout);
    rpc_exchange_start_unary(&exchange, request, &exchange);
    await(queue, &exchange);
    void *response = rpc_exchange_unary_result(&exchange, status);
    rpc_exchange_clear(&exchange);
    grpc_completion_queue_destroy(queue);
    return response;
}

bool rpc_stream_send(struct rpc_stream *stream, const void *request, bool last)
{
    struct rpc_exchange *exchange = &stream->exchange;
    if (stream->closed)
        return false;
    stream->closed = last;

    grpc_op ops[3];
    size_t count = 0;
    if (!stream->sent_headers)
        ops[count++] = exchange->send_headers;
    stream->sent_headers = true;
    if (request) {
        exchange->request = rpc_pack(request, exchange->method->sensitive);
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {exchange->request}};
    }
    if (last)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT};
    rpc_start_batch(exchange->call, ops, count, &exchange->request);
    bool sent = await(stream->queue, &exchange->request);
    grpc_byte_buffer_destroy(TAKE(exchange->request));
    return sent;
}

struct rpc_stream *rpc_stream_open(struct rpc_client *client, const struct rpc_method *method,
                                   int64_t timeout)
{
    struct rpc_stream *stream = xcalloc(1, sizeof *stream);
    stream->queue = grpc_completion_queue_create_for_pluck(NULL);
    rpc_exchange_begin(&stream->exchange, client, method, stream->queue, timeout);
    /* Asked for now, since a call that the server has ended refuses further sends only once its status is
     * read. */
    const grpc_op op = rpc_exchange_status_op(&stream->exchange);
    rpc_start_batch(stream->exchange.call, &op, 1, &stream->exchange.code);
    return stream;
}

void rpc_stream_add_header(struct rpc_stream *stream, const char *name, int64_t value)
{
    rpc_exchange_add_header(&stream->exchange, name, value);
}

void *rpc_stream_receive(struct rpc_stream *stream)
{
    struct rpc_exchange *exchange = &stream->exchange;
    const grpc_op ops[] = {
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&exchange->response}},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&exchange->headers}},
    };
    rpc_start_batch(exchange->call, ops, stream->has_headers ? 1 : 2, &exchange->response);
    stream->has_headers = true;
    await(stream->queue, &exchange->response);
    if (!exchange->response)
        return NULL;

    void *response =
        rpc_unpack(TAKE(exchange->response), exchange->method->response, exchange->method->sensitive);
    if (!response)
        grpc_call_cancel_with_status(exchange->call, GRPC_STATUS_INTERNAL, "a response is malformed", NULL);
    return response;
}

void rpc_stream_status(struct rpc_stream *stream, struct rpc_status *status)
{
    if (!stream->has_status)
        await(stream->queue, &stream->exchange.code);
    stream->has_status = true;
    rpc_exchange_status(&stream->exchange, status);
}

void rpc_stream_cancel(struct rpc_stream *stream)
{
    grpc_call_cancel(stream->exchange.call, NULL);
}

void rpc_stream_free(struct rpc_stream *stream)
{
    if (!stream)
        return;
    if (!stream->has_status) {
        rpc_stream_cancel(stream);
        await(stream->queue, &stream->exchange.code);
    }
    rpc_exchange_clear(&stream->exchange);
    grpc_completion_queue_destroy(stream->queue);
    free(stream);
}
