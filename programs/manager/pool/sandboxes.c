/* A sandbox's place in the manager, its failures, and its end: the allocator's destroy and then the policy's
 * detach, repeated until they succeed. */
#include <stdio.h>

#include "lib/base/tree.h"
#include "programs/manager/internal.h"
#include "programs/manager/pool/bootstrap.h"
#include "programs/manager/pool/network.h"

#define RETRY_PAUSE (2 * SECOND)

struct managed_sandbox *sandbox_new(struct generation *generation, const char *id)
{
    struct managed_sandbox *self = xcalloc(1, sizeof *self);
    self->pool = generation->pool;
    self->generation = generation;
    snprintf(self->id, sizeof self->id, "%s", id);
    tree_add(&self->pool->manager->sandboxes, self->id, by_text);
    LIST_INSERT_HEAD(&generation->sandboxes, self, link);
    return self;
}

struct managed_sandbox *sandbox_find(const struct manager *manager, const char *id)
{
    char *found = tree_find(&manager->sandboxes, id, by_text);
    return found ? CONTAINER_OF(found, struct managed_sandbox, id) : NULL;
}

static void stop_waiting(struct managed_sandbox *self)
{
    const struct instance *allocator = self->generation->assembly.allocator;
    if (self->retry)
        allocator->host.cancel(&allocator->host, self->retry);
    operation_abandon(&self->operation);
    rpc_request_cancel(&self->request);
    bootstrap_free(TAKE(self->bootstrap));
    rpc_message_free(TAKE(self->fuse));
}

void sandbox_free(struct managed_sandbox *self)
{
    stop_waiting(self);
    tree_remove(&self->pool->manager->sandboxes, self->id, by_text);
    LIST_REMOVE(self, link);
    network_free(self->network);
    free(self->bootstrap_endpoint);
    free(self->data_endpoint);
    free(self);
}

void sandbox_tell_phase(const struct managed_sandbox *self, uint32_t phase)
{
    if (allocator_calls(self)->phase)
        allocator_calls(self)->phase(self->generation->assembly.allocator->self, self->id, phase);
}

static void fail(struct managed_sandbox *self, const char *reason)
{
    if (self->canary)
        canary_failed(self->canary, reason);
    else
        engine_failed(&self->sandbox, reason, manager_now(self->pool->manager));
}

bool sandbox_failed(struct managed_sandbox *self, const struct error *failure)
{
    if (failure)
        fail(self, failure->text);
    return failure;
}

void sandbox_lost(void *context, const char *id, uint32_t reason, const char *message)
{
    const struct generation *generation = context;
    struct managed_sandbox *self = sandbox_find(generation->pool->manager, id);
    if (!self || self->generation != generation)
        return;
    if (self->sandbox.state == SANDBOX_LEASED)
        lease_note_loss(self->lease, reason, message);
    fail(self, message);
}

void sandbox_retry(struct managed_sandbox *self, const char *undone, const struct error *failure,
                   void (*step)(void *sandbox))
{
    autofree char *message = xformat("sandbox %s could not be %s yet: %s", self->id, undone, failure->text);
    generation_problem(self->generation, message);
    const struct warmcell_host *host = &self->generation->assembly.allocator->host;
    self->retry = host->timer(host, RETRY_PAUSE, step, self);
}

static int64_t timeout(const struct managed_sandbox *self)
{
    return generation_timeout(self->generation, 2, 2 * MINUTE);
}

static void destroy(void *context);

static void detached(void *context, const struct error *failure)
{
    struct managed_sandbox *self = context;
    if (failure) {
        sandbox_retry(self, "destroyed", failure, destroy);
        return;
    }
    engine_gone(&self->sandbox, manager_now(self->pool->manager));
    if (self->lease)
        lease_sandbox_gone(self->lease);
    if (self->canary)
        canary_gone(self->canary);
    sandbox_free(self);
}

/* The network's guard stays until nothing is left behind it. */
static void destroyed(void *context, const struct error *failure)
{
    static const struct operation_handler handler = {.done = detached};
    struct managed_sandbox *self = context;
    struct instance *policy = self->generation->assembly.policy;
    if (failure || !policy) {
        detached(self, failure);
        return;
    }
    warmcell_op op = operation_begin(&self->operation, policy, "detach", timeout(self), &handler, self);
    operation_called(self->operation, policy->plugin->calls.policy.detach(policy->self, op, self->id));
}

static void destroy(void *context)
{
    static const struct operation_handler handler = {.done = destroyed};
    struct managed_sandbox *self = context;
    struct instance *allocator = self->generation->assembly.allocator;
    warmcell_op op = operation_begin(&self->operation, allocator, "destroy", timeout(self), &handler, self);
    operation_called(self->operation, allocator_calls(self)->destroy(allocator->self, op, self->id));
}

void sandbox_tear_down(struct sandbox *sandbox)
{
    struct managed_sandbox *self = managed_sandbox(sandbox);
    stop_waiting(self);
    if (self->generation->stage >= STAGE_LISTED && (!self->lease || self->lease->ended))
        destroy(self);
}
