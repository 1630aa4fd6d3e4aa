#include "lib/rpc_client/request.h"

#include "lib/base/clock.h"
#include "lib/rpc_client/internal.h"

struct rpc_request {
    struct rpc_tag tag;
    struct rpc_exchange exchange;
    struct rpc_request **slot; /* NULL once cancelled */
    rpc_request_done *done;
    void *context;
};

static void completed(struct rpc_tag *tag, bool succeeded)
{
    (void)succeeded;
    autofree struct rpc_request *request = CONTAINER_OF(tag, struct rpc_request, tag);
    struct rpc_status status;
    automessage void *response = rpc_exchange_unary_result(&request->exchange, &status);
    if (request->slot) {
        *request->slot = NULL;
        request->done(request->context, TAKE(response), &status);
    }
    rpc_exchange_clear(&request->exchange);
}

void rpc_request_start(struct rpc_request **slot, struct rpc_loop *loop, struct rpc_client *client,
                       const struct rpc_method *method, const void *message, rpc_request_done *done,
                       void *context)
{
    struct rpc_request *request = *slot = xmalloc(sizeof *request);
    *request = (struct rpc_request){.slot = slot, .done = done, .context = context};
    rpc_exchange_begin(&request->exchange, client, method, loop->queue, NEVER);
    rpc_exchange_start_unary(&request->exchange, message, rpc_tag_arm(&request->tag, loop, completed));
}

void rpc_request_cancel(struct rpc_request **slot)
{
    struct rpc_request *request = TAKE(*slot);
    if (!request)
        return;
    request->slot = NULL;
    grpc_call_cancel(request->exchange.call, NULL);
}
