/* A sandbox's start: the policy's attach, the allocator's create, and a ping of the guest. The engine times
 * it out. */
#include "lib/base/text.h"
#include "programs/manager/internal.h"
#include "programs/manager/pool/bootstrap.h"
#include "programs/manager/pool/network.h"

/* For the claim that caused a refill, and its first command. Making a network alone takes as long as a claim.
 */
#define HEAD_START (30 * MILLISECOND)

static void guest_answered(void *context)
{
    struct managed_sandbox *self = context;
    if (self->canary) {
        canary_ready(self->canary);
        return;
    }
    int64_t now = manager_now(self->pool->manager);
    histogram_add(&self->pool->meters.starts, now - self->started_at);
    engine_ready(&self->sandbox, now);
    if (self->sandbox.state == SANDBOX_READY) /* else a claim has taken it already */
        sandbox_tell_phase(self, WARMCELL_PHASE_READY);
}

static void guest_is_silent(void *context, const struct error *failure)
{
    sandbox_failed(context, failure);
}

static int capture_endpoints(void *context, const void *result, struct error *err)
{
    struct managed_sandbox *self = context;
    struct warmcell_endpoints endpoints = {0};
    if (result)
        abi_copy(&endpoints, sizeof endpoints, result);
    if (!bootstrap_accepts(self->bootstrap, endpoints.bootstrap) || text_is_empty(endpoints.data))
        return error_set(
            err, EPROTO,
            "create gave no data endpoint, or no bootstrap endpoint of the kind that it declared");
    self->bootstrap_endpoint = xstrdup(endpoints.bootstrap);
    self->data_endpoint = xstrdup(endpoints.data);
    return 0;
}

static void created(void *context, const struct error *failure)
{
    struct managed_sandbox *self = context;
    struct error err;
    if (sandbox_failed(self, failure))
        return;
    /* Just before the start's own limit, which could not say why the guest is silent. */
    int64_t limit = self->pool->pool.limits.start_timeout;
    int64_t timeout =
        limit == NEVER ? NEVER : limit - limit / 64 - (manager_now(self->pool->manager) - self->started_at);
    if (bootstrap_connect(self->bootstrap, self->bootstrap_endpoint, timeout, &err) < 0)
        sandbox_failed(self, &err);
}

static void attached(void *context, const struct error *failure)
{
    static const struct operation_handler handler = {.capture = capture_endpoints, .done = created};
    static const struct warmcell_network loopback = {.size = sizeof loopback,
                                                     .attachment = WARMCELL_ATTACHMENT_NONE};
    struct managed_sandbox *self = context;
    if (sandbox_failed(self, failure))
        return;
    struct instance *allocator = self->generation->assembly.allocator;
    char *secret = bootstrap_take_secret(self->bootstrap);
    const struct warmcell_sandbox_spec spec = {
        .size = sizeof spec,
        .flags = (self->pool->manager->options->is_private ? WARMCELL_SANDBOX_DIES_WITH_MANAGER : 0) |
                 (self->pool->pool.waiting || self->canary ? WARMCELL_SANDBOX_AWAITED : 0),
        .id = self->id,
        .settings = &self->generation->assembly.settings,
        .network = self->network ? &self->network->view : &loopback,
        .bootstrap_secret = secret,
    };
    warmcell_op op = operation_begin(&self->operation, allocator, "create", NEVER, &handler, self);
    operation_called(self->operation, allocator_calls(self)->create(allocator->self, op, &spec));
    free_secret(secret);
}

static int capture_network(void *context, const void *result, struct error *err)
{
    struct managed_sandbox *self = context;
    self->network = result ? network_copy(result) : NULL;
    if (!self->network || self->network->view.attachment != self->generation->assembly.attachment)
        return error_set(err, EPROTO, "attach gave no network of the kind that was asked for");
    const struct tcp_address *remote = &self->pool->manager->config->remote.listen;
    const struct warmcell_network *view = &self->network->view;
    if (!remote->text || view->attachment != WARMCELL_ATTACHMENT_VETH)
        return 0;
    if ((self->generation->assembly.info.flags & WARMCELL_ALLOCATOR_HOST_SHIMS) && !view->public_listener)
        return network_listen(self->network, &remote->address, err);
    return view->public_port ? 0 : error_set(err, EPROTO, "attach gave no port for clients on other hosts");
}

static void attach(void *context)
{
    static const struct operation_handler handler = {.capture = capture_network, .done = attached};
    struct managed_sandbox *self = context;
    struct instance *policy = self->generation->assembly.policy;
    if (!policy) {
        attached(self, NULL);
        return;
    }
    const struct warmcell_attach_spec spec = {
        .size = sizeof spec, .attachment = self->generation->assembly.attachment, .id = self->id};
    warmcell_op op = operation_begin(&self->operation, policy, "attach", NEVER, &handler, self);
    operation_called(self->operation, policy->plugin->calls.policy.attach(policy->self, op, &spec));
}

struct managed_sandbox *sandbox_start(struct generation *generation, struct canary *canary)
{
    char id[SANDBOX_ID_LENGTH + 1];
    random_hex(id, SANDBOX_ID_LENGTH);
    struct managed_sandbox *self = sandbox_new(generation, id);
    self->canary = canary;
    self->started_at = manager_now(self->pool->manager);
    const struct bootstrap_setup setup = {.host = &generation->assembly.allocator->host,
                                          .rpc = self->pool->manager->rpc,
                                          .id = self->id,
                                          .over_tcp =
                                              generation->assembly.info.flags & WARMCELL_ALLOCATOR_TCP,
                                          .answered = guest_answered,
                                          .failed = guest_is_silent,
                                          .context = self};
    struct error err;
    self->bootstrap = bootstrap_new(&setup, &err);
    if (!self->bootstrap) { /* by way of the loop, since the caller does not have the sandbox yet */
        setup.host->lost(setup.host, id, WARMCELL_LOST_DIED, err.text);
        return self;
    }

    const struct pool *pool = &self->pool->pool;
    if (!canary && !pool->waiting && pool->count[SANDBOX_BINDING])
        self->retry = setup.host->timer(setup.host, HEAD_START, attach, self);
    else
        attach(self);
    return self;
}

struct sandbox *sandbox_provision(struct pool *pool)
{
    return &sandbox_start(managed(pool)->current, NULL)->sandbox;
}
