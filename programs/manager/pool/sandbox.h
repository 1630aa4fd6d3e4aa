/* A sandbox as the manager holds it. */
#pragma once

#include "lib/base/random.h"
#include "lib/rpc_client/request.h"
#include "programs/manager/pool/pool.h"

struct lease;

struct managed_sandbox {
    struct sandbox sandbox;
    struct managed_pool *pool;
    struct generation *generation;
    char id[SANDBOX_ID_LENGTH + 1];
    struct network *network;
    char *bootstrap_endpoint;
    char *data_endpoint;
    int64_t started_at;
    struct bootstrap *bootstrap;
    struct canary *canary; /* for one that the engine does not know until it is to be destroyed */
    PROTO(InitializeTLSResponse) * fuse; /* from the guest's answer to the claim's reply */
    struct lease *lease;                 /* once granted */

    /* What it waits for. */
    struct operation *operation;
    struct rpc_request *request;
    warmcell_handle retry;
    LIST_ENTRY(managed_sandbox) link;
};

static inline struct managed_sandbox *managed_sandbox(struct sandbox *sandbox)
{
    return CONTAINER_OF(sandbox, struct managed_sandbox, sandbox);
}

static inline const struct warmcell_allocator *allocator_calls(const struct managed_sandbox *self)
{
    return &self->generation->assembly.allocator->plugin->calls.allocator;
}

/* sandboxes.c */
/* The engine has yet to hear of it. */
NEVER_NULL struct managed_sandbox *sandbox_new(struct generation *generation, const char *id);
struct managed_sandbox *sandbox_find(const struct manager *manager, const char *id);
/* It changes nothing outside the process. */
void sandbox_free(struct managed_sandbox *self);
void sandbox_tell_phase(const struct managed_sandbox *self, uint32_t phase);
/* Whether there is a failure. The sandbox is then destroyed. */
bool sandbox_failed(struct managed_sandbox *self, const struct error *failure);
void sandbox_lost(void *generation, const char *id, uint32_t reason, const char *message);
/* Shows the problem, and calls `step` with the sandbox in a while. */
void sandbox_retry(struct managed_sandbox *self, const char *undone, const struct error *failure,
                   void (*step)(void *sandbox));
/* It waits for a second call while its generation is not listed, or its lease is still in the store. */
void sandbox_tear_down(struct sandbox *sandbox);

/* provisioning.c */
/* `canary` may be NULL. */
struct managed_sandbox *sandbox_start(struct generation *generation, struct canary *canary);
struct sandbox *sandbox_provision(struct pool *pool);

/* binding.c */
void sandbox_bind(struct sandbox *sandbox, struct claim *claim);
/* Gives the policy the pool's `always` and `rules`. `*slot` holds the operation. */
void sandbox_apply(struct managed_sandbox *self, const struct rules *rules, struct operation **slot,
                   const struct operation_handler *handler, void *context);

/* recovery.c */
/* Adopts the generation's leased sandboxes, and destroys all else that its allocator has listed. */
void sandboxes_take_back(struct generation *generation);
