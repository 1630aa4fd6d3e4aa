/* What a client's calls have in common, whether they block or call back. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "lib/base/text.h"
#include "lib/rpc_client/internal.h"

void rpc_exchange_begin(struct rpc_exchange *exchange, struct rpc_client *client,
                        const struct rpc_method *method, grpc_completion_queue *queue, int64_t timeout)
{
    exchange->method = method;
    exchange->send_headers =
        (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA,
                  .data.send_initial_metadata = {client->header_count, exchange->own_headers}};
    exchange->own_headers[0] = client->header;
    exchange->details = grpc_empty_slice();
    exchange->call = grpc_channel_create_call(client->grpc, NULL, GRPC_PROPAGATE_DEFAULTS, queue,
                                              grpc_slice_from_static_string(method->path), NULL,
                                              rpc_deadline(timeout), NULL);
}

void rpc_exchange_add_header(struct rpc_exchange *exchange, const char *name, int64_t value)
{
    char number[24]; /* a slice this short holds its bytes itself, and needs no release */
    snprintf(number, sizeof number, "%" PRId64, value);
    exchange->own_headers[exchange->send_headers.data.send_initial_metadata.count++] = (grpc_metadata){
        .key = grpc_slice_from_static_string(name), .value = grpc_slice_from_copied_string(number)};
}

grpc_op rpc_exchange_status_op(struct rpc_exchange *exchange)
{
    return (grpc_op){
        .op = GRPC_OP_RECV_STATUS_ON_CLIENT,
        .data.recv_status_on_client = {&exchange->trailers, &exchange->code, &exchange->details, NULL}};
}

void rpc_exchange_status(const struct rpc_exchange *exchange, struct rpc_status *status)
{
    status->code = (enum rpc_code)exchange->code;
    size_t length = MIN(GRPC_SLICE_LENGTH(exchange->details), sizeof status->text - 1);
    snprintf(status->text, sizeof status->text, "%.*s", (int)length,
             length ? (const char *)GRPC_SLICE_START_PTR(exchange->details) : "");
    text_make_printable(status->text);
    status->reason[0] = '\0';
    for (size_t i = 0; i < exchange->trailers.count; i++) {
        const grpc_metadata *trailer = &exchange->trailers.metadata[i];
        if (grpc_slice_str_cmp(trailer->key, RPC_DETAILS_HEADER) == 0)
            rpc_details_read(status, GRPC_SLICE_START_PTR(trailer->value), GRPC_SLICE_LENGTH(trailer->value));
    }
}

void rpc_exchange_start_unary(struct rpc_exchange *exchange, const void *request, void *tag)
{
    exchange->request = rpc_pack(request, exchange->method->sensitive);
    const grpc_op ops[] = {
        exchange->send_headers,
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {exchange->request}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&exchange->headers}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&exchange->response}},
        rpc_exchange_status_op(exchange),
    };
    rpc_start_batch(exchange->call, ops, ARRAY_SIZE(ops), tag);
}

void *rpc_exchange_unary_result(struct rpc_exchange *exchange, struct rpc_status *status)
{
    automessage void *response =
        rpc_unpack(TAKE(exchange->response), exchange->method->response, exchange->method->sensitive);
    rpc_exchange_status(exchange, status);
    if (status->code == RPC_OK && !response)
        *status = (struct rpc_status){RPC_INTERNAL, "the response is missing or malformed"};
    return status->code == RPC_OK ? TAKE(response) : NULL;
}

void rpc_exchange_clear(struct rpc_exchange *exchange)
{
    grpc_byte_buffer_destroy(exchange->request);
    grpc_byte_buffer_destroy(exchange->response);
    grpc_metadata_array_destroy(&exchange->headers);
    grpc_metadata_array_destroy(&exchange->trailers);
    grpc_slice_unref(exchange->details);
    grpc_call_unref(exchange->call);
}
