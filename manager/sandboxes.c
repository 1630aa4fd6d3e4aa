/* Carries out what the engine decides about a sandbox:
 *
 *   provisioning   the policy's attach, the allocator's create, a ping of the guest
 *   binding        the policy's apply, beside InitializeTLS
 *   destroying     the allocator's destroy, the policy's detach
 *
 * The engine times the first two out. The last is repeated until it succeeds. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "base/tree.h"
#include "manager/bootstrap.h"
#include "manager/internal.h"
#include "manager/network.h"

#define APPLY_TIMEOUT (10 * SECOND)
#define DESTROY_TIMEOUT (2 * MINUTE)
#define DESTROY_RETRY (2 * SECOND)

static const struct warmcell_allocator *allocator_calls(const struct managed_sandbox *self)
{
    return &self->pool->assembly.allocator->plugin->calls.allocator;
}

static int64_t now(const struct managed_sandbox *self)
{
    return manager_now(self->pool->manager);
}

static void tell_phase(const struct managed_sandbox *self, uint32_t phase)
{
    if (allocator_calls(self)->phase)
        allocator_calls(self)->phase(self->pool->assembly.allocator->self, self->id, phase);
}

static void fail(struct managed_sandbox *self, const char *reason)
{
    if (self->canary)
        canary_failed(self->canary, reason);
    else
        engine_failed(&self->sandbox, reason, now(self));
}

static bool failed(struct managed_sandbox *self, const struct error *failure)
{
    if (failure)
        fail(self, failure->text);
    return failure;
}

static bool guest_failed(struct managed_sandbox *self, const struct rpc_status *status)
{
    struct error err;
    if (status->code != RPC_OK)
        error_fill(&err, EIO, "its guest did not answer: %s", status->text);
    return failed(self, status->code != RPC_OK ? &err : NULL);
}

static void guest_answered(void *context)
{
    struct managed_sandbox *self = context;
    if (self->canary) {
        canary_ready(self->canary);
        return;
    }
    engine_ready(&self->sandbox, now(self));
    if (self->sandbox.state == SANDBOX_READY) /* else a claim has taken it already */
        tell_phase(self, WARMCELL_PHASE_READY);
}

static void guest_is_silent(void *context, const struct error *failure)
{
    failed(context, failure);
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
    if (failed(self, failure))
        return;
    /* Just before the start's own limit, which could not say why the guest is silent. */
    int64_t limit = self->pool->pool.limits.start_timeout;
    int64_t patience = limit == NEVER ? NEVER : limit - limit / 64 - (now(self) - self->started_at);
    if (bootstrap_connect(self->bootstrap, self->bootstrap_endpoint, patience, &err) < 0)
        failed(self, &err);
}

static void attached(void *context, const struct error *failure)
{
    static const struct operation_handler handler = {.capture = capture_endpoints, .done = created};
    static const struct warmcell_network loopback = {.size = sizeof loopback,
                                                     .attachment = WARMCELL_ATTACHMENT_NONE};
    struct managed_sandbox *self = context;
    if (failed(self, failure))
        return;
    struct instance *allocator = self->pool->assembly.allocator;
    char *secret = bootstrap_take_secret(self->bootstrap);
    const struct warmcell_sandbox_spec spec = {
        .size = sizeof spec,
        .flags = (self->pool->manager->options->is_private ? WARMCELL_SANDBOX_DIES_WITH_MANAGER : 0) |
                 (self->pool->pool.waiting || self->canary ? WARMCELL_SANDBOX_AWAITED : 0),
        .id = self->id,
        .settings = &self->pool->assembly.settings,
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
    if (!self->network || self->network->view.attachment != self->pool->assembly.attachment)
        return error_set(err, EPROTO, "attach gave no network of the kind that was asked for");
    if (self->pool->manager->config->remote.listen &&
        self->network->view.attachment == WARMCELL_ATTACHMENT_VETH && !self->network->view.public_port)
        return error_set(err, EPROTO, "attach gave no port for clients on other hosts");
    return 0;
}

static struct managed_sandbox *sandbox_new(struct managed_pool *pool, const char *id)
{
    struct managed_sandbox *self = xcalloc(1, sizeof *self);
    self->pool = pool;
    snprintf(self->id, sizeof self->id, "%s", id);
    tree_add(&pool->manager->sandboxes, self->id, by_text);
    return self;
}

struct managed_sandbox *sandbox_start(struct managed_pool *pool, struct canary *canary)
{
    static const struct operation_handler handler = {.capture = capture_network, .done = attached};
    char id[SANDBOX_ID_LENGTH + 1];
    random_hex(id, SANDBOX_ID_LENGTH);
    struct managed_sandbox *self = sandbox_new(pool, id);
    self->canary = canary;
    self->started_at = now(self);
    const struct bootstrap_setup setup = {.host = &pool->assembly.allocator->host,
                                          .rpc = pool->manager->rpc,
                                          .id = self->id,
                                          .over_tcp = pool->assembly.info.flags & WARMCELL_ALLOCATOR_TCP,
                                          .answered = guest_answered,
                                          .failed = guest_is_silent,
                                          .context = self};
    struct error err;
    self->bootstrap = bootstrap_new(&setup, &err);
    if (!self->bootstrap) { /* by way of the loop, since the caller does not have the sandbox yet */
        setup.host->lost(setup.host, id, WARMCELL_LOST_DIED, err.text);
        return self;
    }

    struct instance *policy = self->pool->assembly.policy;
    if (!policy) {
        attached(self, NULL);
        return self;
    }
    const struct warmcell_attach_spec spec = {
        .size = sizeof spec, .attachment = self->pool->assembly.attachment, .id = id};
    warmcell_op op = operation_begin(&self->operation, policy, "attach", NEVER, &handler, self);
    operation_called(self->operation, policy->plugin->calls.policy.attach(policy->self, op, &spec));
    return self;
}

struct sandbox *sandbox_provision(struct pool *pool)
{
    return &sandbox_start(managed(pool), NULL)->sandbox;
}

static void finish_binding(struct managed_sandbox *self)
{
    if (self->operation || self->request)
        return;
    engine_bound(&self->sandbox, now(self));
    tell_phase(self, WARMCELL_PHASE_LEASED);
    bootstrap_free(TAKE(self->bootstrap));
}

static void rules_applied(void *context, const struct error *failure)
{
    if (!failed(context, failure))
        finish_binding(context);
}

static void fuse_blown(void *context, void *response, const struct rpc_status *status)
{
    struct managed_sandbox *self = context;
    self->fuse = response;
    if (status->code == RPC_INVALID_ARGUMENT) /* no other sandbox would take this certificate either */
        claim_refuse(self->sandbox.claim, status);
    else if (self->fuse && !bootstrap_vouches_for(self->bootstrap, self->fuse->sandbox_certificate))
        fail(self, "another guest has answered in its place");
    else if (!guest_failed(self, status))
        finish_binding(self);
}

void sandbox_apply(struct managed_sandbox *self, const struct rules *rules, struct operation **slot,
                   const struct operation_handler *handler, void *context)
{
    struct instance *policy = self->pool->assembly.policy;
    autorules struct rules all = {0};
    rules_extend(&all, rules_items(&self->pool->assembly.config->egress.always));
    rules_extend(&all, rules_items(rules));
    warmcell_op op = operation_begin(slot, policy, "apply", APPLY_TIMEOUT, handler, context);
    operation_called(*slot,
                     policy->plugin->calls.policy.apply(policy->self, op, self->id, rules_items(&all)));
}

void sandbox_bind(struct sandbox *sandbox, struct claim *claim)
{
    static const struct operation_handler handler = {.done = rules_applied};
    struct managed_sandbox *self = managed_sandbox(sandbox);
    tell_phase(self, WARMCELL_PHASE_BINDING);
    PROTO(InitializeTLSRequest) request = PROTO_INIT(INITIALIZE_TLSREQUEST);
    request.sandbox_id = self->id;
    request.client_certificate = (char *)lease_of(claim)->client_certificate;
    rpc_request_start(&self->request, self->pool->manager->rpc, bootstrap_use(self->bootstrap),
                      &RPC_INITIALIZE_TLS, &request, fuse_blown, self);

    if (self->pool->assembly.policy)
        sandbox_apply(self, &lease_of(claim)->rules, &self->operation, &handler, self);
}

static void destroy(void *context);

static bool must_repeat(struct managed_sandbox *self, const struct error *failure)
{
    if (!failure)
        return false;
    autofree char *message = xformat("sandbox %s could not be destroyed yet: %s", self->id, failure->text);
    engine_problem(&self->pool->pool, message, now(self));
    const struct warmcell_host *host = &self->pool->assembly.allocator->host;
    host->timer(host, DESTROY_RETRY, destroy, self);
    return true;
}

static void detached(void *context, const struct error *failure)
{
    struct managed_sandbox *self = context;
    if (must_repeat(self, failure))
        return;
    tree_remove(&self->pool->manager->sandboxes, self->id, by_text);
    engine_gone(&self->sandbox, now(self));
    if (self->lease)
        lease_sandbox_gone(self->lease);
    if (self->canary)
        canary_gone(self->canary);
    network_free(self->network);
    free(self->bootstrap_endpoint);
    free(self->data_endpoint);
    free(self);
}

/* The network's guard stays until nothing is left behind it. */
static void destroyed(void *context, const struct error *failure)
{
    static const struct operation_handler handler = {.done = detached};
    struct managed_sandbox *self = context;
    struct instance *policy = self->pool->assembly.policy;
    if (failure || !policy) {
        detached(self, failure);
        return;
    }
    warmcell_op op = operation_begin(&self->operation, policy, "detach", DESTROY_TIMEOUT, &handler, self);
    operation_called(self->operation, policy->plugin->calls.policy.detach(policy->self, op, self->id));
}

static void destroy(void *context)
{
    static const struct operation_handler handler = {.done = destroyed};
    struct managed_sandbox *self = context;
    struct instance *allocator = self->pool->assembly.allocator;
    warmcell_op op = operation_begin(&self->operation, allocator, "destroy", DESTROY_TIMEOUT, &handler, self);
    operation_called(self->operation, allocator_calls(self)->destroy(allocator->self, op, self->id));
}

void sandbox_tear_down(struct sandbox *sandbox)
{
    struct managed_sandbox *self = managed_sandbox(sandbox);
    operation_abandon(&self->operation);
    rpc_request_cancel(&self->request);
    bootstrap_free(TAKE(self->bootstrap));
    rpc_message_free(TAKE(self->fuse));
    destroy(self);
}

void sandbox_sweep(struct managed_pool *pool, const char *id)
{
    if (is_sandbox_id(id) && !tree_find(&pool->manager->sandboxes, id, by_text))
        engine_orphan(&pool->pool, &sandbox_new(pool, id)->sandbox, manager_now(pool->manager));
}

void sandbox_lost(void *pool, const char *id, uint32_t reason, const char *message)
{
    char *found = tree_find(&((struct managed_pool *)pool)->manager->sandboxes, id, by_text);
    struct managed_sandbox *self = found ? CONTAINER_OF(found, struct managed_sandbox, id) : NULL;
    if (!self || self->pool != pool)
        return;
    if (self->sandbox.state == SANDBOX_LEASED)
        lease_note_loss(self->lease, reason, message);
    fail(self, message);
}
