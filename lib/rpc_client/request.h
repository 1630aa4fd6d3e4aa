/* A unary call from an rpc_loop's thread. It has no deadline; its owner cancels it. */
#pragma once

#include "lib/rpc/methods.h"
#include "lib/rpc_client/client.h"
#include "lib/rpc_client/loop.h"

struct rpc_request;

/* `response` is the callback's to free, and NULL unless the status is RPC_OK. */
typedef void rpc_request_done(void *context, void *response, const struct rpc_status *status);

/* `*slot` holds the request until it is done or cancelled, then NULL. */
void rpc_request_start(struct rpc_request **slot, struct rpc_loop *loop, struct rpc_client *client,
                       const struct rpc_method *method, const void *message, rpc_request_done *done,
                       void *context);
/* `done` will not run. Accepts an empty slot. */
void rpc_request_cancel(struct rpc_request **slot);
