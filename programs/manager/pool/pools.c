/* The manager's pools, and the upkeep of their generations. */
#include <sys/param.h>

#include "lib/base/log.h"
#include "programs/manager/internal.h"

#define USUAL_LEASE (10 * MINUTE)

struct managed_pool *pool_find(const struct manager *manager, const char *name)
{
    struct managed_pool *pool = NULL;
    TAILQ_FOREACH (pool, &manager->pools, link)
        if (strcmp(pool->name, name) == 0)
            break;
    return pool;
}

struct managed_pool *pool_get(struct manager *manager, const char *name)
{
    struct managed_pool *pool = pool_find(manager, name);
    if (pool)
        return pool;
    pool = xmalloc(sizeof *pool);
    *pool = (struct managed_pool){.manager = manager, .name = xstrdup(name), .lease = USUAL_LEASE};
    TAILQ_INIT(&pool->generations);
    TAILQ_INSERT_TAIL(&manager->pools, pool, link);
    engine_add_pool(&manager->engine, &pool->pool, (struct pool_limits){.start_timeout = MINUTE});
    return pool;
}

/* While the manager drains, a pool starts sandboxes only for the claims that were waiting. */
void pool_resize(struct managed_pool *pool)
{
    const struct manager *manager = pool->manager;
    struct pool_limits limits = {.start_timeout = MINUTE};
    if (pool->config)
        limits = assembly_limits(&pool->current->assembly, pool->config);
    limits.fail_fast = manager->options->is_private;
    if (manager->draining)
        limits.min = limits.max = 0;
    engine_resize(&pool->pool, limits, manager_now(manager));
}

uint32_t pool_count_outdated(const struct managed_pool *pool)
{
    uint32_t count = 0;
    const struct generation *generation = NULL;
    TAILQ_FOREACH (generation, &pool->generations, link)
        count += generation == pool->current ? 0 : generation_count_leases(generation);
    return count;
}

void pool_had_problem(struct pool *pool)
{
    /* The one client of a private manager gets the same words as its claim's failure. */
    log_at(managed(pool)->manager->options->is_private ? LEVEL_INFO : LEVEL_ERROR, "pool \"%s\": %s",
           managed(pool)->name, pool->last_error);
}

static void pool_free(struct managed_pool *pool)
{
    TAILQ_REMOVE(&pool->manager->pools, pool, link);
    free(pool->name);
    free(pool);
}

static bool is_spent(const struct generation *generation)
{
    return generation->stage >= STAGE_LISTED && LIST_EMPTY(&generation->sandboxes) &&
           generation_is_quiet(generation);
}

static int64_t tend_generations(struct managed_pool *pool, int64_t now)
{
    int64_t due = NEVER;
    for (struct generation *at = TAILQ_FIRST(&pool->generations), *next = NULL; at; at = next) {
        next = TAILQ_NEXT(at, link);
        if (at->due <= now)
            generation_advance(at);
        if (at != pool->current && is_spent(at))
            generation_halt(at);
        if (at != pool->current && is_spent(at)) { /* a halt may have set its policy to work */
            log_info("pool \"%s\": the last sandbox of an earlier config is gone", pool->name);
            generation_retire(at);
            generation_forget(at);
            generation_free(at);
        } else {
            due = MIN(due, at->due);
        }
    }
    return due;
}

int64_t pools_tend(struct manager *manager)
{
    int64_t now = manager_now(manager);
    int64_t due = NEVER;
    for (struct managed_pool *pool = TAILQ_FIRST(&manager->pools), *next = NULL; pool; pool = next) {
        next = TAILQ_NEXT(pool, link);
        while (!pool->config && pool->pool.waiting)
            claim_refuse(TAILQ_FIRST(&pool->pool.queue), REFUSAL_REMOVED, "a reload has removed the pool");
        int64_t its = tend_generations(pool, now);
        due = MIN(due, its);
        if (TAILQ_EMPTY(&pool->generations)) {
            engine_remove_pool(&pool->pool);
            pool_free(pool);
        }
    }
    return due;
}

#define EACH_GENERATION(generation, manager) \
    for (struct managed_pool *pool = TAILQ_FIRST(&(manager)->pools); pool; pool = TAILQ_NEXT(pool, link)) \
        for (struct generation * (generation) = TAILQ_FIRST(&pool->generations); (generation); \
             (generation) = TAILQ_NEXT(generation, link))

/* No later manager could take them back. */
static void end_unadoptable_leases(struct generation *generation)
{
    const struct instance *allocator = generation->assembly.allocator;
    if (!allocator || (allocator->plugin->calls.allocator.list && allocator->plugin->calls.allocator.adopt))
        return;
    const struct managed_sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &generation->sandboxes, link)
        if (sandbox->sandbox.claim)
            engine_end(sandbox->sandbox.claim, OUTCOME_STOPPED, manager_now(generation->pool->manager));
}

void pools_halt(struct manager *manager)
{
    (manager->store ? engine_stop_but_for_leases : engine_stop)(&manager->engine, manager_now(manager));
    EACH_GENERATION (generation, manager) {
        generation_halt(generation);
        end_unadoptable_leases(generation);
    }
}

bool pools_are_quiet(const struct manager *manager)
{
    EACH_GENERATION (generation, manager)
        if (!generation_is_quiet(generation))
            return false;
    return true;
}

static void close_generation(struct generation *generation)
{
    if (LIST_EMPTY(&generation->sandboxes))
        generation_retire(generation);
    if (is_spent(generation))
        generation_forget(generation);
    for (struct managed_sandbox *at = LIST_FIRST(&generation->sandboxes), *next = NULL; at; at = next) {
        next = LIST_NEXT(at, link);
        if (at->lease)
            lease_let_go(at->lease);
        sandbox_free(at);
    }
    generation_close(generation);
}

void pools_close(struct manager *manager)
{
    EACH_GENERATION (generation, manager)
        if (generation_is_quiet(generation))
            close_generation(generation);
    struct managed_pool *pool = NULL;
    TAILQ_FOREACH (pool, &manager->pools, link)
        estimator_close(TAKE(pool->estimator));
}

void pools_free(struct manager *manager)
{
    for (struct managed_pool *pool = TAILQ_FIRST(&manager->pools), *later = NULL; pool; pool = later) {
        later = TAILQ_NEXT(pool, link);
        for (struct generation *at = TAILQ_FIRST(&pool->generations), *next = NULL; at; at = next) {
            next = TAILQ_NEXT(at, link);
            generation_free(at);
        }
        pool_free(pool);
    }
}
