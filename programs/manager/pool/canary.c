/* A sandbox that only tries one connection, for a policy that must learn whether it is enforced. The engine
 * first hears of it as an orphan to destroy, so no claim can get it.
 *
 * Canaries that are out together try one after the other, once all are running, and are destroyed together.
 * So a later one shows whether the rules of an earlier one have opened the way for it. */
#include "lib/base/text.h"
#include "programs/manager/internal.h"
#include "programs/manager/pool/bootstrap.h"

#define PROBE_TIMEOUT (10 * SECOND)

enum canary_state {
    CANARY_STARTING,
    CANARY_WAITING, /* for its turn */
    CANARY_PROBING,
    CANARY_PROBED, /* it runs on until the others have tried */
    CANARY_ENDING,
};

struct canary {
    struct managed_pool *pool;
    struct generation *generation;
    struct canary_order order;
    struct managed_sandbox *sandbox; /* NULL until it is started */
    warmcell_handle timer;
    enum canary_state state;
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

static void set_outcome(struct canary *self, int32_t outcome, const char *message)
{
    self->outcome = outcome;
    free(self->message);
    self->message = xstrdup(message);
    set_timer(self, NEVER, NULL);
}

static void end(struct canary *self)
{
    self->state = CANARY_ENDING;
    if (self->sandbox)
        engine_orphan(&self->pool->pool, &self->sandbox->sandbox, manager_now(self->pool->manager));
    else
        canary_gone(self);
}

static struct canary *oldest_in(const struct generation *generation, enum canary_state state)
{
    struct canary *oldest = NULL;
    for (struct canary *self = LIST_FIRST(&generation->canaries); self; self = LIST_NEXT(self, link))
        oldest = self->state == state ? self : oldest;
    return oldest;
}

static void probe(struct canary *self);

static void advance(const struct generation *generation)
{
    if (oldest_in(generation, CANARY_STARTING) || oldest_in(generation, CANARY_PROBING))
        return;
    struct canary *next = oldest_in(generation, CANARY_WAITING);
    if (next)
        probe(next);
    else
        while ((next = oldest_in(generation, CANARY_PROBED)))
            end(next);
}

/* Also after its own try: the later ones prove nothing unless it was running beside them. */
static void give_up(struct canary *self, int32_t code, const char *message)
{
    const struct generation *generation = self->generation;
    if (self->state == CANARY_ENDING)
        return;
    set_outcome(self, code, message);
    end(self);
    if (!generation->halted)
        advance(generation);
}

void canary_failed(struct canary *self, const char *reason)
{
    autofree char *message = xformat("the canary sandbox failed: %s", reason);
    give_up(self, -EIO, message);
}

static void timed_out(void *context)
{
    give_up(context, -ETIMEDOUT, "the canary sandbox took too long");
}

static void probed(void *context, void *message, const struct rpc_status *status)
{
    automessage PROTO(ProbeResponse) *response = message;
    struct canary *self = context;
    if (self->state != CANARY_PROBING)
        return;
    if (!response) {
        canary_failed(self, status->text);
        return;
    }
    text_make_printable(response->detail);
    set_outcome(self, response->connected ? 0 : 1, response->detail);
    self->state = CANARY_PROBED;
    advance(self->generation);
}

static void probe(struct canary *self)
{
    self->state = CANARY_PROBING;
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

void canary_ready(struct canary *self)
{
    if (self->state != CANARY_STARTING)
        return;
    self->state = CANARY_WAITING;
    set_timer(self, NEVER, NULL);
    advance(self->generation);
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
        give_up(self, -ECANCELED, "the pool is stopping");
    }
}
