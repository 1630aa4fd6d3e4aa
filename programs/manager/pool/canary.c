/* A sandbox that only tries one connection, for a policy that must learn whether it is enforced. The engine
 * first hears of it as an orphan to destroy, so no claim can get it. */
#include "lib/base/text.h"
#include "programs/manager/internal.h"
#include "programs/manager/pool/bootstrap.h"

#define PROBE_TIMEOUT (10 * SECOND)

struct canary {
    struct managed_pool *pool;
    struct generation *generation;
    struct canary_order order;
    struct managed_sandbox *sandbox; /* NULL until it is started */
    warmcell_handle timer;
    bool decided;
    int32_t outcome;
    char *message;
    LIST_ENTRY(canary) link;
};

static void set_timer(struct canary *self, int64_t delay, void (*callback)(void *))
{
    const struct warmcell_host *host = &self->generation->assembly.policy->host;
    host->cancel(host, self->timer);
    self->timer = callback && delay != NEVER ? host->timer(host, delay, callback, self) : 0;
}

void canary_gone(struct canary *self)
{
    LIST_REMOVE(self, link);
    self->order.callback(self->order.argument, self->outcome, self->message);
    free(self->message);
    free(self);
}

static void decide(struct canary *self, int32_t outcome, const char *message)
{
    if (self->decided)
        return;
    self->decided = true;
    self->outcome = outcome;
    self->message = xstrdup(message);
    set_timer(self, NEVER, NULL);
    if (self->sandbox)
        engine_orphan(&self->pool->pool, &self->sandbox->sandbox, manager_now(self->pool->manager));
    else
        canary_gone(self);
}

void canary_failed(struct canary *self, const char *reason)
{
    autofree char *message = xformat("the canary sandbox failed: %s", reason);
    decide(self, -EIO, message);
}

static void timed_out(void *context)
{
    decide(context, -ETIMEDOUT, "the canary sandbox took too long");
}

static void probed(void *context, void *message, const struct rpc_status *status)
{
    automessage PROTO(ProbeResponse) *response = message;
    if (!response) {
        canary_failed(context, status->text);
        return;
    }
    text_make_printable(response->detail);
    decide(context, response->connected ? 0 : 1, response->detail);
}

void canary_ready(struct canary *self)
{
    struct managed_sandbox *sandbox = self->sandbox;
    struct address_text address = address_format(&self->order.address);
    PROTO(ProbeRequest) request = PROTO_INIT(PROBE_REQUEST);
    request.sandbox_id = sandbox->id;
    request.address = address.text;
    request.port = self->order.port;
    set_timer(self, PROBE_TIMEOUT, timed_out);
    rpc_request_start(&sandbox->request, self->pool->manager->rpc, bootstrap_use(sandbox->bootstrap),
                      &RPC_PROBE, &request, probed, self);
}

static void start(void *context)
{
    struct canary *self = context;
    set_timer(self, self->pool->pool.limits.start_timeout, timed_out);
    self->sandbox = sandbox_start(self->generation, self);
}

bool canary_send(void *context, const struct canary_order *order)
{
    struct generation *generation = context;
    if (generation->halted || generation->stage < STAGE_LISTED)
        return false;
    struct canary *self = xmalloc(sizeof *self);
    *self = (struct canary){.pool = generation->pool, .generation = generation, .order = *order};
    LIST_INSERT_HEAD(&generation->canaries, self, link);
    set_timer(self, 0, start); /* the policy is in a call, and must not get attach() inside it */
    return true;
}

void canaries_halt(struct generation *generation)
{
    for (struct canary *self = LIST_FIRST(&generation->canaries), *next = NULL; self; self = next) {
        next = LIST_NEXT(self, link);
        decide(self, -ECANCELED, "the pool is stopping");
    }
}
