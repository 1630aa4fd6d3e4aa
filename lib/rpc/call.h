/* The server's side of one call. It lives until its handler finishes it; after that no callback runs. Its
 * latest request lives until the handler has returned to the loop as well. No callback runs inside one of
 * these functions. */
#pragma once

#include "lib/base/memory.h"
#include "lib/rpc/methods.h"

struct rpc_call;

/* Each may be NULL. */
struct rpc_call_events {
    /* The client has gone. The call must still be finished. */
    void (*cancelled)(void *context);
    /* `request` is NULL at the end of the stream. */
    void (*received)(void *context, const void *request);
    /* All that was sent has left, so the client keeps up. */
    void (*drained)(void *context);
};

void rpc_call_listen(struct rpc_call *call, const struct rpc_call_events *events, void *context);
/* Asks for the next request, and frees the one before. */
void rpc_call_receive(struct rpc_call *call);
/* Copies a response into the queue, and returns how many have yet to leave. */
size_t rpc_call_send(struct rpc_call *call, const void *response);

const struct rpc_method *rpc_call_method(const struct rpc_call *call);
/* The common name in the client's certificate, or NULL. The caller frees it. */
char *rpc_call_peer_name(const struct rpc_call *call);
/* The client's ADDRESS:PORT, or NULL when it is not on TCP. The caller frees it. */
char *rpc_call_peer_address(const struct rpc_call *call);

/* Both finish the call, after what is in the queue. */
void rpc_call_reply(struct rpc_call *call, const void *last_response);
PRINTF(3, 4) void rpc_call_fail(struct rpc_call *call, enum rpc_code code, const char *format, ...);
