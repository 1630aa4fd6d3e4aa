/* Calls that block the caller, who then does their I/O itself: no other thread is woken. */
#pragma once

#include "lib/rpc/methods.h"
#include "lib/rpc_client/client.h"

/* The response, or NULL with a status that is not RPC_OK. `timeout` may be NEVER. */
void *rpc_unary(struct rpc_client *client, const struct rpc_method *method, const void *request,
                int64_t timeout, struct rpc_status *status);

/* One thread may send while another receives. */
struct rpc_stream;

/* Nothing leaves until the first send. */
struct rpc_stream *rpc_stream_open(struct rpc_client *client, const struct rpc_method *method,
                                   int64_t timeout);
/* Before the first send, and at most once. `name` outlives the call. */
void rpc_stream_add_header(struct rpc_stream *stream, const char *name, int64_t value);
/* Waits while the server does not read. With `last`, no request follows, and `request` may be NULL. False
 * once the call has ended; its status then says why. */
bool rpc_stream_send(struct rpc_stream *stream, const void *request, bool last);
/* The next response, or NULL at the end. */
void *rpc_stream_receive(struct rpc_stream *stream);
/* After the end. */
void rpc_stream_status(struct rpc_stream *stream, struct rpc_status *status);
/* From any thread. */
void rpc_stream_cancel(struct rpc_stream *stream);
/* Cancels a call that has not ended. Accepts NULL. */
void rpc_stream_free(struct rpc_stream *stream);
