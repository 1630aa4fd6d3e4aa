/* Draining: no new claim is taken, and the callers wait until no sandbox is left. */
#include "lib/base/log.h"
#include "programs/manager/internal.h"

struct drainer {
    struct rpc_call *call;
    LIST_ENTRY(drainer) link;
};

static void drainer_left(void *context)
{
    autofree struct drainer *drainer = context;
    LIST_REMOVE(drainer, link);
    rpc_call_fail(drainer->call, RPC_CANCELLED, "the caller left");
}

static void answer_all(struct manager *manager, enum rpc_code code, const char *message)
{
    for (struct drainer *drainer = LIST_FIRST(&manager->drainers), *next = NULL; drainer; drainer = next) {
        next = LIST_NEXT(drainer, link);
        if (code == RPC_OK)
            rpc_call_reply(drainer->call, &(PROTO(DrainResponse))PROTO_INIT(DRAIN_RESPONSE));
        else
            rpc_call_fail(drainer->call, code, "%s", message);
        free(drainer);
    }
    LIST_INIT(&manager->drainers);
}

void drain_tend(struct manager *manager)
{
    if (LIST_EMPTY(&manager->drainers) || !TAILQ_EMPTY(&manager->in_force) || !pools_are_quiet(manager))
        return;
    const struct managed_pool *pool = NULL;
    TAILQ_FOREACH (pool, &manager->pools, link)
        if (pool->pool.waiting || pool->pool.count[SANDBOX_DESTROYING])
            return;
    answer_all(manager, RPC_OK, NULL);
}

void drain_abandon(struct manager *manager)
{
    answer_all(manager, RPC_ABORTED, "the manager stopped before its leases had ended");
}

static void set_draining(const struct caller *caller, bool draining)
{
    struct manager *manager = caller->manager;
    if (manager->draining == draining)
        return;
    manager->draining = draining;
    log_info(draining ? "draining, as %s asks: new claims are refused" : "taking claims again, as %s asks",
             caller->name);
    audit(manager, draining ? "drain" : "resume", json_pack("{ss}", "by", caller->name));
    struct managed_pool *pool = NULL;
    TAILQ_FOREACH (pool, &manager->pools, link)
        pool_resize(pool);
}

void serve_drain(struct rpc_call *call, const void *message, void *context)
{
    const PROTO(DrainRequest) *request = message;
    const struct caller *caller = context;
    if (!access_check_operator(call, caller))
        return;
    set_draining(caller, !request->cancel);
    if (request->cancel) {
        answer_all(caller->manager, RPC_ABORTED, "the drain was cancelled");
        rpc_call_reply(call, &(PROTO(DrainResponse))PROTO_INIT(DRAIN_RESPONSE));
        return;
    }
    struct drainer *drainer = xmalloc(sizeof *drainer);
    drainer->call = call;
    LIST_INSERT_HEAD(&caller->manager->drainers, drainer, link);
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = drainer_left}, drainer);
}
