/* A pool's plugins, from the manager's start to its stop. */
#include "base/files.h"
#include "base/log.h"
#include "manager/internal.h"

#define OPENING_TIMEOUT (5 * MINUTE)
#define OPENING_RETRY (2 * SECOND)

void pool_had_problem(struct pool *pool)
{
    /* The one client of a private manager gets the same words as its claim's failure. */
    log_at(managed(pool)->manager->options->is_private ? LEVEL_INFO : LEVEL_ERROR, "pool \"%s\": %s",
           managed(pool)->assembly.config->name, pool->last_error);
}

static void plugin_had_problem(void *context, const char *message)
{
    struct managed_pool *pool = context;
    engine_problem(&pool->pool, message, manager_now(pool->manager));
}

int pool_prepare(struct managed_pool *pool, struct manager *manager, const struct pool_config *config,
                 struct error *err)
{
    struct assembly *assembly = &pool->assembly;
    const struct instance_events events = {
        .lost = sandbox_lost, .problem = plugin_had_problem, .canary = canary_send, .context = pool};
    pool->manager = manager;
    if (assembly_open(assembly, manager->config, config, &manager->loop, events, err) < 0)
        return error_set(err, ENOEXEC, "%s", err->text);
    if (make_folders(assembly->allocator->state_dir, 0711, err) < 0 ||
        (assembly->policy && make_folders(assembly->policy->state_dir, 0711, err) < 0))
        return error_result(err);

    struct pool_limits limits = assembly_limits(assembly);
    limits.fail_fast = manager->options->is_private;
    engine_add_pool(&manager->engine, &pool->pool, limits);
    pool->estimator = estimator_start(pool, err);
    if (!pool->estimator)
        return error_result(err);

    log_info("pool \"%s\": allocator %s (%s), estimator %s, %u to %u warm", config->name,
             config->allocator.plugin->descriptor.name, assembly_isolation(assembly),
             config->estimator.plugin->descriptor.name, config->min, config->max);
    autofree char *warning = manager->options->only_sweep ? NULL : assembly_unenforced_warning(assembly);
    if (warning)
        log_warning("pool \"%s\": %s", config->name, warning);
    return 0;
}

int pool_start_policy(struct managed_pool *pool, struct error *err)
{
    const struct manager *manager = pool->manager;
    pool->policy_started = true;
    if (manager->options->only_sweep)
        return 0;
    return assembly_start_policy(&pool->assembly, manager->config, manager->options->is_private, err);
}

static void begin_again(void *context)
{
    pool_begin(context);
}

static bool must_retry(struct managed_pool *pool, const struct error *failure)
{
    if (!failure)
        return false;
    autofree char *message = xformat("the pool is shut: %s", failure->text);
    plugin_had_problem(pool, message);
    const struct warmcell_host *host = &pool->assembly.allocator->host;
    pool->retry = host->timer(host, OPENING_RETRY, begin_again, pool);
    return true;
}

static void reconciled(void *context, const struct error *failure)
{
    struct managed_pool *pool = context;
    if (must_retry(pool, failure))
        return;
    pool->reconciled = true;
    if (!pool->manager->options->only_sweep)
        engine_open(&pool->pool, manager_now(pool->manager));
}

/* An orphan may still be running, so it keeps its rules until its own detach. */
static void reconcile(struct managed_pool *pool)
{
    static const struct operation_handler handler = {.done = reconciled};
    struct instance *policy = pool->assembly.policy;
    if (!policy || !policy->plugin->calls.policy.reconcile || pool->manager->options->only_sweep) {
        reconciled(pool, NULL);
        return;
    }
    warmcell_op op = operation_begin(&pool->opening, policy, "reconcile", OPENING_TIMEOUT, &handler, pool);
    operation_called(pool->opening,
                     policy->plugin->calls.policy.reconcile(policy->self, op, strv_items(&pool->orphans)));
}

static int capture_orphans(void *context, const void *result, struct error *err)
{
    struct warmcell_sandbox_ids list;
    if (!result)
        return error_set(err, EPROTO, "list gave no result");
    abi_copy(&list, sizeof list, result);
    strv_extend(&((struct managed_pool *)context)->orphans, list.ids);
    return 0;
}

static void listed(void *context, const struct error *failure)
{
    struct managed_pool *pool = context;
    if (must_retry(pool, failure))
        return;
    if (pool->orphans.count)
        log_info("pool \"%s\": removing %zu sandboxes that an earlier manager left",
                 pool->assembly.config->name, pool->orphans.count);
    for (size_t i = 0; i < pool->orphans.count; i++)
        sandbox_sweep(pool, pool->orphans.items[i]);
    pool->swept = true;
    reconcile(pool);
}

void pool_begin(struct managed_pool *pool)
{
    static const struct operation_handler handler = {.capture = capture_orphans, .done = listed};
    struct instance *allocator = pool->assembly.allocator;
    if (pool->swept) {
        reconcile(pool);
        return;
    }
    if (!allocator->plugin->calls.allocator.list) {
        listed(pool, NULL);
        return;
    }
    warmcell_op op = operation_begin(&pool->opening, allocator, "list", OPENING_TIMEOUT, &handler, pool);
    operation_called(pool->opening, allocator->plugin->calls.allocator.list(allocator->self, op));
}

void pool_halt(struct managed_pool *pool)
{
    const struct warmcell_host *host = &pool->assembly.allocator->host;
    host->cancel(host, pool->retry);
    operation_abandon(&pool->opening);
    canaries_halt(pool);
}

bool pool_is_quiet(const struct managed_pool *pool)
{
    const struct assembly *assembly = &pool->assembly;
    return !pool_size(&pool->pool) && !assembly->allocator->working &&
           !(assembly->policy && assembly->policy->working);
}

void pool_clear(struct managed_pool *pool)
{
    struct error err;
    if (pool->policy_started && assembly_retire_policy(&pool->assembly, &err) < 0)
        log_warning("pool \"%s\": its policy left something behind: %s", pool->assembly.config->name,
                    err.text);
    estimator_stop(pool->estimator);
    assembly_close(&pool->assembly);
    strv_clear(&pool->orphans);
}
