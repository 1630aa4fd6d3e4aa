/* A sandbox's hand-over: the policy's apply, beside InitializeTLS. The engine times it out. */
#include "programs/manager/internal.h"
#include "programs/manager/pool/bootstrap.h"

#define APPLY_TIMEOUT (10 * SECOND)

static void finish_binding(struct managed_sandbox *self)
{
    if (self->operation || self->request || !claim_commit(self->sandbox.claim))
        return;
    engine_bound(&self->sandbox, manager_now(self->pool->manager));
    sandbox_tell_phase(self, WARMCELL_PHASE_LEASED);
    bootstrap_free(TAKE(self->bootstrap));
}

static void rules_applied(void *context, const struct error *failure)
{
    if (!sandbox_failed(context, failure))
        finish_binding(context);
}

static void fuse_blown(void *context, void *response, const struct rpc_status *status)
{
    struct managed_sandbox *self = context;
    struct error err = {0};
    self->fuse = response;
    if (status->code == RPC_INVALID_ARGUMENT) { /* no other sandbox would take this certificate either */
        claim_refuse(self->sandbox.claim, REFUSAL_INVALID, status->text);
        return;
    }
    if (!self->fuse)
        error_fill(&err, EIO, "its guest did not answer: %s", status->text);
    else if (!bootstrap_vouches_for(self->bootstrap, self->fuse->sandbox_certificate))
        error_fill(&err, EIO, "another guest has answered in its place");
    if (!sandbox_failed(self, err.code ? &err : NULL))
        finish_binding(self);
}

void sandbox_apply(struct managed_sandbox *self, const struct rules *rules, struct operation **slot,
                   const struct operation_handler *handler, void *context)
{
    struct instance *policy = self->generation->assembly.policy;
    autorules struct rules all = {0};
    rules_extend(&all, rules_items(&self->generation->assembly.config->egress.always));
    rules_extend(&all, rules_items(rules));
    warmcell_op op = operation_begin(slot, policy, "apply", APPLY_TIMEOUT, handler, context);
    operation_called(*slot,
                     policy->plugin->calls.policy.apply(policy->self, op, self->id, rules_items(&all)));
}

void sandbox_bind(struct sandbox *sandbox, struct claim *claim)
{
    static const struct operation_handler handler = {.done = rules_applied};
    struct managed_sandbox *self = managed_sandbox(sandbox);
    sandbox_tell_phase(self, WARMCELL_PHASE_BINDING);
    PROTO(InitializeTLSRequest) request = PROTO_INIT(INITIALIZE_TLSREQUEST);
    request.sandbox_id = self->id;
    request.client_certificate = (char *)lease_of(claim)->client_certificate;
    rpc_request_start(&self->request, self->pool->manager->rpc, bootstrap_use(self->bootstrap),
                      &RPC_INITIALIZE_TLS, &request, fuse_blown, self);

    /* Rules that a reload has forbidden since the claim came reach no policy; claim_commit() refuses them. */
    if (self->generation->assembly.policy &&
        claim_check(lease_of(claim), self->generation, &(struct error){0}) == 0)
        sandbox_apply(self, &lease_of(claim)->rules, &self->operation, &handler, self);
}
