/* What the files of the manager share. Everything here belongs to the loop's thread. */
#pragma once

#include "base/random.h"
#include "core/assembly.h"
#include "core/plugin/operation.h"
#include "manager/manager.h"
#include "manager/record.h"
#include "rpc/request.h"
#include "rpc/server.h"

struct manager {
    const struct config *config;
    const struct manager_options *options;
    uv_loop_t loop;
    struct rpc_loop *rpc;
    struct mailbox mailbox;
    struct recorder *recorder; /* may be NULL */
    struct listener *listener; /* either may be NULL */
    struct rpc_server *remote;

    struct engine engine;
    int64_t time_zero; /* on the monotonic clock */
    struct managed_pool *pools;
    void *sandboxes; /* by id */

    void *leases; /* by id: those in force, and those that ended lately */
    TAILQ_HEAD(, lease) in_force;
    TAILQ_HEAD(, lease) ended;
    size_t ended_count;
};

struct managed_pool {
    struct pool pool;
    struct manager *manager;
    struct assembly assembly;
    struct estimator_thread *estimator;
    struct operation *opening;
    warmcell_handle retry;
    struct strv orphans;
    LIST_HEAD(, canary) canaries;
    bool canaries_halted;
    bool policy_started;
    bool swept;
    bool reconciled;
};

/* The engine's time. */
static inline int64_t manager_now(const struct manager *manager)
{
    return clock_now() - manager->time_zero;
}

/* By way of the present, so that it is right after the wall clock has been set. */
static inline int64_t manager_utc(const struct manager *manager, int64_t time)
{
    return clock_utc() - manager_now(manager) + time;
}

static inline struct managed_pool *managed(struct pool *pool)
{
    return CONTAINER_OF(pool, struct managed_pool, pool);
}

/* Who is on the other end of a connection. It is the context of every call of the control API. */
struct caller {
    struct manager *manager;
    char name[80]; /* "uid:N", or "name:" and the name in its certificate */
    bool is_operator;
    /* Only in a claim from another host, where a unix socket is of no use: our address, as seen from there.
     */
    const char *our_host;
};

enum {
    LARGEST_CONTROL_REQUEST = 1 << 20
};

/* remote.c */
struct rpc_server *remote_open(struct manager *manager, struct error *err);

/* listener.c */
extern const struct rpc_route control_routes[];
struct listener *listener_open(struct manager *manager, struct error *err);
/* Takes no new connection or call. */
void listener_drain(struct listener *listener);
/* Both accept NULL. */
void listener_close(struct listener *listener);

/* pools.c */
int pool_prepare(struct managed_pool *pool, struct manager *manager, const struct pool_config *config,
                 struct error *err);
int pool_start_policy(struct managed_pool *pool, struct error *err);
/* Sweeps, reconciles the policy, then opens the pool. */
void pool_begin(struct managed_pool *pool);
void pool_halt(struct managed_pool *pool);
/* Whether it has no sandbox, and no plugin of its is running. */
bool pool_is_quiet(const struct managed_pool *pool);
void pool_clear(struct managed_pool *pool);
void pool_had_problem(struct pool *pool);

/* estimator.c */
struct estimator_thread *estimator_start(struct managed_pool *pool, struct error *err);
void estimator_ask(struct pool *pool, const struct warmcell_observation *observation);
/* Not while it is deciding. Accepts NULL. */
void estimator_stop(struct estimator_thread *estimator);

/* sandboxes.c */
struct managed_sandbox {
    struct sandbox sandbox;
    struct managed_pool *pool;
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
};

static inline struct managed_sandbox *managed_sandbox(struct sandbox *sandbox)
{
    return CONTAINER_OF(sandbox, struct managed_sandbox, sandbox);
}

/* `canary` may be NULL. */
struct managed_sandbox *sandbox_start(struct managed_pool *pool, struct canary *canary);
struct sandbox *sandbox_provision(struct pool *pool);
void sandbox_bind(struct sandbox *sandbox, struct claim *claim);
/* Gives the policy the pool's `always` and `rules`. `*slot` holds the operation. */
void sandbox_apply(struct managed_sandbox *self, const struct rules *rules, struct operation **slot,
                   const struct operation_handler *handler, void *context);
void sandbox_tear_down(struct sandbox *sandbox);
void sandbox_sweep(struct managed_pool *pool, const char *id);
void sandbox_lost(void *pool, const char *id, uint32_t reason, const char *message);

/* canary.c */
bool canary_send(void *pool, const struct canary_order *order);
/* What becomes of its sandbox. */
void canary_ready(struct canary *canary);
void canary_failed(struct canary *canary, const char *reason);
void canary_gone(struct canary *canary);
/* Destroys those under way, which then count in pool_size(), and refuses any more. */
void canaries_halt(struct managed_pool *pool);

/* claims.c */
struct lease {
    struct claim claim;
    struct manager *manager;
    char *owner;
    char *agent; /* the key, or NULL */
    char *key_id;
    struct claim_record record;
    struct rules rules; /* without the pool's `always` */
    struct strv rule_texts;

    /* Until the reply. The client's certificate is in the call's request, and nowhere else. */
    struct rpc_call *call;
    const char *client_certificate;
    int64_t wait;
    char *public_host; /* for a client on another host, else NULL */

    /* From then on. */
    char id[SANDBOX_ID_LENGTH + 1];
    char token[33];
    int64_t granted_at;
    const char *end_reason; /* NULL while it is in force */
    char *end_message;
    bool gone;
    LIST_HEAD(, waiter) waiters;
    struct change *changes; /* of its rules, in order; the first is with the policy */
    LIST_HEAD(, inquiry) inquiries;
    TAILQ_ENTRY(lease) link;
};

static inline struct lease *lease_of(struct claim *claim)
{
    return CONTAINER_OF(claim, struct lease, claim);
}

void serve_claim(struct rpc_call *call, const void *request, void *caller);
void claim_granted(struct claim *claim);
void claim_ended(struct claim *claim, enum outcome outcome);
/* Ends a claim that is binding with an error of its own making. */
void claim_refuse(struct claim *claim, const struct rpc_status *status);

/* leases.c */
/* It borrows from the lease. */
struct lease_message {
    PROTO(Lease) lease;
    PROTO(SandboxKey) key;
};

PROTO(Lease) * lease_describe(const struct lease *lease, struct lease_message *message);
/* 0 becomes the pool's lease. False after it has failed the call. */
bool lease_check_ttl(struct rpc_call *call, const struct managed_pool *pool, int64_t *ttl);
/* Both return NULL after they have failed the call. */
struct lease *lease_find(struct rpc_call *call, const struct caller *caller, const char *id,
                         const char *token);
struct lease *lease_find_in_force(struct rpc_call *call, const struct caller *caller, const char *id,
                                  const char *token);
/* Fails a call about a lease that has ended, with the reason. */
void lease_refuse_ended(struct rpc_call *call, const struct lease *lease);
void lease_begin(struct lease *lease, const char *id);
/* Gives the reason for an end that is about to be reported as OUTCOME_LOST. */
void lease_note_loss(struct lease *lease, uint32_t reason, const char *message);
void lease_end(struct lease *lease, enum outcome outcome);
void lease_sandbox_gone(struct lease *lease);
void lease_free(struct lease *lease);
void leases_clear(struct manager *manager);
void serve_renew(struct rpc_call *call, const void *request, void *caller);
void serve_release(struct rpc_call *call, const void *request, void *caller);
void serve_get_lease(struct rpc_call *call, const void *request, void *caller);

/* allow.c */
/* Parses rules, and checks that the pool grants them. False after it has failed the call. */
bool allow_read(struct rpc_call *call, const struct managed_pool *pool, char **texts, size_t count,
                struct rules *rules);
/* Takes the rules. */
void allow_set(struct lease *lease, struct rules *rules);
/* Fails the calls that wait, since the lease has ended. */
void allow_abandon(struct lease *lease);
void serve_allow(struct rpc_call *call, const void *request, void *caller);

/* denied.c */
void denied_abandon(struct lease *lease);
void serve_denied(struct rpc_call *call, const void *request, void *caller);

/* reports.c */
void serve_list(struct rpc_call *call, const void *request, void *caller);
void serve_status(struct rpc_call *call, const void *request, void *caller);
