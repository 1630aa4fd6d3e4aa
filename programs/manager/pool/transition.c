/* From the pools that there are to those of a config. A start is such a change too, from what the store has.
 */
#include "lib/base/log.h"
#include "programs/manager/internal.h"

/* What one pool of the config gets. Each is NULL where the pool keeps what it has. */
struct step {
    struct managed_pool *pool;
    const struct pool_config *config;
    struct generation *generation;
    bool is_new; /* else the generation was in the store */
    struct estimator_thread *estimator;
};

struct transition {
    struct manager *manager;
    struct config *config;
    struct outputs outputs;
    struct step steps[];
};

static bool is_same_code(const struct plugin_config *left, const struct plugin_config *right)
{
    return !left->plugin || left->plugin->library.digest == right->plugin->library.digest;
}

static bool still_serves(const struct generation *current, const struct pool_config *config)
{
    if (!current || current->stage == STAGE_CLOSED || current->config_digest != config->config_digest)
        return false;
    const struct pool_config *own = current->assembly.config;
    return is_same_code(&own->allocator, &config->allocator) && is_same_code(&own->policy, &config->policy);
}

static struct generation *find_closed(const struct managed_pool *pool, uint64_t config_digest)
{
    struct generation *generation = NULL;
    TAILQ_FOREACH_REVERSE (generation, &pool->generations, generations, link)
        if (generation->stage == STAGE_CLOSED && generation->config_digest == config_digest)
            break;
    return generation;
}

/* It is stored before it can make anything, so that a later manager knows what to sweep up. */
static int add_generation(const struct transition *self, struct step *step, struct error *err)
{
    struct stored_generation row = {.pool = step->pool->name,
                                    .config_digest = (int64_t)step->config->config_digest,
                                    .config_path = self->config->path,
                                    .config_text = self->config->text};
    while (generation_find(step->pool, row.number))
        row.number++;
    if (row.number == MAX_GENERATIONS)
        return error_set(err, EBUSY,
                         "pool \"%s\" still has leases of %d earlier configs; wait for some to end", row.pool,
                         MAX_GENERATIONS);
    if (store_add_generation(self->manager->store, &row, err) < 0)
        return error_result(err);
    step->generation = generation_new(step->pool, &row);
    step->is_new = true;
    return 0;
}

static bool is_start(const struct transition *self)
{
    return self->config == self->manager->config;
}

/* Leases need a manager that runs, so at a start that has some, a pool that cannot open only stays shut. */
static int open_generation(const struct transition *self, const struct step *step, struct error *err)
{
    int result = generation_open(step->generation, self->config, step->config, err);
    return is_start(self) && !TAILQ_EMPTY(&self->manager->in_force) ? 0 : result;
}

static int open_plugins(const struct transition *self, struct step *step, struct error *err)
{
    struct managed_pool *pool = step->pool;
    if (!still_serves(pool->current, step->config)) {
        step->generation = find_closed(pool, step->config->config_digest);
        if ((!step->generation && add_generation(self, step, err) < 0) ||
            open_generation(self, step, err) < 0)
            return error_result(err);
    }
    if (pool->estimator && estimator_fits(pool->estimator, step->config) && !pool->pool.estimate.failing)
        return 0;
    step->estimator = estimator_new(self->manager, self->config, step->config, err);
    return step->estimator ? 0 : error_result(err);
}

/* Whether the store has brought back a generation that the config has no use for. */
static bool has_leftovers(const struct manager *manager)
{
    const struct managed_pool *pool = NULL;
    const struct generation *generation = NULL;
    TAILQ_FOREACH (pool, &manager->pools, link)
        TAILQ_FOREACH (generation, &pool->generations, link)
            if (generation->stage == STAGE_CLOSED)
                return true;
    return false;
}

/* At a start, what is in the way may be a leftover, which only a manager that runs can remove. */
static int start_policy(const struct transition *self, const struct step *step, struct error *err)
{
    const struct manager *manager = self->manager;
    if (!step->generation || step->generation->stage == STAGE_CLOSED || manager->options->only_sweep)
        return 0;
    int result = generation_start_policy(step->generation, err);
    if (result != -EADDRINUSE || !is_start(self) || !has_leftovers(manager))
        return result;
    generation_close(step->generation);
    return 0;
}

static int prepare(struct transition *self, struct error *err)
{
    const struct config *config = self->config;
    for (size_t i = 0; i < config->pool_count; i++) {
        self->steps[i].config = &config->pools[i];
        self->steps[i].pool = pool_get(self->manager, config->pools[i].name);
        if (open_plugins(self, &self->steps[i], err) < 0)
            return error_result(err);
    }
    if (outputs_prepare(&self->outputs, self->manager, config, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < config->pool_count; i++)
        if (start_policy(self, &self->steps[i], err) < 0)
            return error_result(err);
    return 0;
}

struct transition *transition_prepare(struct manager *manager, struct config *config, struct error *err)
{
    struct transition *self = xcalloc(1, sizeof *self + config->pool_count * sizeof *self->steps);
    self->manager = manager;
    self->config = config;
    if (prepare(self, err) < 0)
        transition_abort(TAKE(self));
    return self;
}

void transition_abort(struct transition *self)
{
    for (size_t i = 0; i < self->config->pool_count; i++) {
        const struct step *step = &self->steps[i];
        estimator_close(step->estimator);
        if (step->is_new) {
            generation_retire(step->generation);
            generation_forget(step->generation);
            generation_free(step->generation);
        } else if (step->generation) {
            generation_close(step->generation);
        }
    }
    outputs_close(&self->outputs);
    free(self);
}

static void announce(const struct managed_pool *pool)
{
    const struct pool_config *config = pool->config;
    const struct assembly *assembly = &pool->current->assembly;
    if (!assembly->allocator)
        return;
    log_info("pool \"%s\": allocator %s (%s), estimator %s, %u to %u warm", pool->name,
             config->allocator.plugin->descriptor.name, assembly_isolation(assembly),
             config->estimator.plugin->descriptor.name, config->min, config->max);
    autofree char *warning =
        pool->manager->options->only_sweep ? NULL : assembly_unenforced_warning(assembly);
    if (warning)
        log_warning("pool \"%s\": %s", pool->name, warning);
}

static void describe(const struct step *step, struct strv *changes)
{
    const struct pool_config *before = step->pool->config;
    const struct pool_config *after = step->config;
    if (!before) {
        strv_addf(changes, "pool \"%s\" was added", after->name);
        return;
    }
    if (step->generation)
        strv_addf(changes, "pool \"%s\" makes its sandboxes anew, with allocator %s and %s%s", after->name,
                  after->allocator.plugin->descriptor.name, after->policy.plugin ? "policy " : "no policy",
                  after->policy.plugin ? after->policy.plugin->descriptor.name : "");
    if (step->estimator)
        strv_addf(changes, "pool \"%s\" has a new estimator, %s", after->name,
                  after->estimator.plugin->descriptor.name);
    if (before->settings != after->settings)
        strv_addf(changes, "pool \"%s\" has new bounds or terms; it keeps %u to %u warm", after->name,
                  after->min, after->max);
}

static void take_step(const struct step *step)
{
    struct managed_pool *pool = step->pool;
    struct manager *manager = pool->manager;
    pool->config = step->config;
    pool->lease = step->config->lease;

    if (step->generation) {
        engine_shut(&pool->pool, manager_now(manager));
        pool->current = step->generation;
        pool->current->due = 0;
        announce(pool);
    }
    if (step->estimator)
        estimator_open(step->estimator, pool);
    pool_resize(pool);
}

static void remove_pool(struct managed_pool *pool)
{
    engine_shut(&pool->pool, manager_now(pool->manager));
    estimator_close(TAKE(pool->estimator));
    engine_new_estimator(&pool->pool, manager_now(pool->manager));
    pool->config = NULL;
    pool->current = NULL;
    pool_resize(pool);
}

void transition_commit(struct transition *self, struct strv *changes)
{
    struct manager *manager = self->manager;
    struct config *before = manager->config;
    manager->config = config_share(self->config);
    outputs_commit(&self->outputs, manager);

    struct managed_pool *pool = NULL;
    TAILQ_FOREACH (pool, &manager->pools, link)
        if (pool->config && config_find_pool(self->config, pool->name, &(struct error){0}) < 0) {
            strv_addf(changes, "pool \"%s\" was removed", pool->name);
            remove_pool(pool);
        }
    for (size_t i = 0; i < self->config->pool_count; i++) {
        describe(&self->steps[i], changes);
        take_step(&self->steps[i]);
    }
    for (size_t i = self->config->pool_count; i-- > 0;) {
        TAILQ_REMOVE(&manager->pools, self->steps[i].pool, link);
        TAILQ_INSERT_HEAD(&manager->pools, self->steps[i].pool, link);
    }
    listener_admit(manager->listener);
    config_free(before);
    free(self);
}
