/* A pool is a name, a queue and an estimator. Its sandboxes belong to its generations: the current one makes
 * the new ones, and each earlier one lasts until its last sandbox is gone. */
#pragma once

#include "core/assembly.h"
#include "core/plugin/operation.h"
#include "programs/manager/outputs/meters.h"
#include "programs/manager/store/store.h"

struct managed_pool {
    struct pool pool;
    struct manager *manager;
    char *name;
    int64_t lease; /* for a call that gives no ttl */

    /* All three are NULL for a pool that the manager's config does not have. */
    const struct pool_config *config;
    struct generation *current;
    struct estimator_thread *estimator;

    TAILQ_HEAD(generations, generation) generations; /* oldest first */
    void *holders;                                   /* how many claims each caller has */
    struct meters meters;
    TAILQ_ENTRY(managed_pool) link;
};

enum stage {
    STAGE_CLOSED,     /* it is known from the store; its leases run, but no plugin watches them */
    STAGE_OPEN,       /* its plugins are open */
    STAGE_LISTED,     /* what earlier managers left is known, so sandboxes can be adopted and destroyed */
    STAGE_RECONCILED, /* its policy has its networks */
};

struct generation {
    struct managed_pool *pool;
    unsigned number; /* it names the plugins' folders and owner, and is used again once it is free */
    uint64_t config_digest;
    char *config_path;
    char *config_text;
    enum stage stage;
    struct config *config; /* a share; NULL while it is closed */
    struct assembly assembly;
    bool policy_started;
    bool halted;

    struct operation *opening;
    struct strv listed;
    int64_t due; /* when to take its next step; may be NEVER */
    int64_t pause;
    LIST_HEAD(, managed_sandbox) sandboxes;
    LIST_HEAD(, canary) canaries;
    TAILQ_ENTRY(generation) link;
};

static inline struct managed_pool *managed(struct pool *pool)
{
    return CONTAINER_OF(pool, struct managed_pool, pool);
}

/* pools.c */
struct managed_pool *pool_find(const struct manager *manager, const char *name);
/* One that it has to make counts as removed, and goes again unless it gets a generation. */
NEVER_NULL struct managed_pool *pool_get(struct manager *manager, const char *name);
/* Gives the engine the pool's limits. */
void pool_resize(struct managed_pool *pool);
/* Leases of its earlier generations. */
uint32_t pool_count_outdated(const struct managed_pool *pool);
void pool_had_problem(struct pool *pool);
/* Takes the steps that are due, and clears away what is spent. No plugin may be in a call. Returns the
 * engine's time of the next step. */
int64_t pools_tend(struct manager *manager);
void pools_halt(struct manager *manager);
/* Whether all that a manager waits for before it exits is done. */
bool pools_are_quiet(const struct manager *manager);
/* Closes the generations that are quiet. Their leases are let go, not ended. */
void pools_close(struct manager *manager);
/* After that, and after engine_clear(). */
void pools_free(struct manager *manager);

/* generation.c */
NEVER_NULL struct generation *generation_new(struct managed_pool *pool, const struct stored_generation *row);
struct generation *generation_find(const struct managed_pool *pool, int64_t number);
/* Opens its plugins, and starts nothing. After a failure it is closed. */
int generation_open(struct generation *self, struct config *config, const struct pool_config *pool,
                    struct error *err);
int generation_start_policy(struct generation *self, struct error *err);
void generation_close(struct generation *self);
/* Has its policy remove what it has on the host. Only with no sandbox. */
void generation_retire(struct generation *self);
/* Takes it out of the store. Only when it has left nothing behind. */
void generation_forget(struct generation *self);
/* Closes it too. */
void generation_free(struct generation *self);
/* With those that are being handed over. */
uint32_t generation_count_leases(const struct generation *self);
/* Whether no plugin of its is at work, and none has a sandbox but those that are leased. */
bool generation_is_quiet(const struct generation *self);
/* The deadline for a call that is not part of a start: `starts` times that of a start, from 10 s to
 * `longest`. */
int64_t generation_timeout(const struct generation *self, int starts, int64_t longest);
void generation_problem(void *generation, const char *message);

/* opening.c */
/* Takes it one stage further, and sets `due` for what is to follow. */
void generation_advance(struct generation *self);
/* For good. */
void generation_halt(struct generation *self);

/* canary.c */
bool canary_send(void *generation, const struct canary_order *order);
/* What becomes of its sandbox. */
void canary_ready(struct canary *canary);
void canary_failed(struct canary *canary, const char *reason);
void canary_gone(struct canary *canary);
/* Destroys those under way. */
void canaries_halt(struct generation *generation);

/* estimator.c */
/* NULL on failure. */
struct estimator_thread *estimator_new(struct manager *manager, struct config *config,
                                       const struct pool_config *pool, struct error *err);
/* Whether it is the one that this config asks for. */
bool estimator_fits(const struct estimator_thread *self, const struct pool_config *pool);
/* It takes the place of the pool's estimator. */
void estimator_open(struct estimator_thread *self, struct managed_pool *pool);
void estimator_ask(struct pool *pool, const struct warmcell_observation *observation);
/* It is closed at once, or when it has answered. Accepts NULL. */
void estimator_close(struct estimator_thread *self);
