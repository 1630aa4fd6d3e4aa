/* The server's side of one call. It lives until its handler finishes it; after that no callback runs. Its
 * latest request lives until the handler has returned to the loop as well. No callback runs inside one of
 * these functions. The loop must have deferred work (lib/io/deferred.h). */
#pragma once

#include "lib/base/memory.h"
#include "lib/rpc/call_stream.h"

struct rpc_call;

struct rpc_route {
    const struct rpc_method *method;
    /* Gets a call with its first request, and must finish it, at once or later. */
    void (*handle)(struct rpc_call *call, const void *request, void *context);
};

/* It outlives its calls. */
struct rpc_service {
    const struct rpc_route *routes; /* ends with a NULL method */
    void *context;
    size_t largest_request;
    /* Gets each call in place of its route, to learn who the caller is. May be NULL. */
    void (*intercept)(struct rpc_call *call, const struct rpc_route *route, const void *request,
                      void *context);
};

/* Takes the stream, and hands the call to its route once the first request is there. */
void rpc_serve(const struct rpc_service *service, struct call_stream *stream, const char *path);

/* Each may be NULL. */
struct rpc_call_events {
    /* The client has gone. The call must still be finished. */
    void (*cancelled)(void *context);
    /* `request` is NULL at the end of the stream, and after `cancelled`. */
    void (*received)(void *context, const void *request);
    /* All that was sent has left, so the client keeps up. */
    void (*drained)(void *context);
};

void rpc_call_listen(struct rpc_call *call, const struct rpc_call_events *events, void *context);
/* Asks for the next request, and frees the one before. */
void rpc_call_receive(struct rpc_call *call);
/* Copies a response into the queue, and returns how many have been added since that was last empty. */
size_t rpc_call_send(struct rpc_call *call, const void *response);
/* Only before the handler first returns. */
const struct rpc_peer *rpc_call_peer(const struct rpc_call *call);

/* These finish the call, after what is in the queue. */
void rpc_call_reply(struct rpc_call *call, const void *last_response);
/* `reason` is one of docs/errors.md, or NULL for the plain one of the code. */
PRINTF(4, 5)
void rpc_call_refuse(struct rpc_call *call, enum rpc_code code, const char *reason, const char *format, ...);
#define rpc_call_fail(call, code, ...) rpc_call_refuse(call, code, NULL, __VA_ARGS__)

static inline void rpc_call_end(struct rpc_call *call, const struct rpc_status *status)
{
    rpc_call_refuse(call, status->code, status->reason[0] ? status->reason : NULL, "%s", status->text);
}
