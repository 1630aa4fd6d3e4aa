/* Takes a generation through its stages. A step that fails is tried again, for as long as the manager runs.
 */
#include <sys/param.h>

#include "programs/manager/internal.h"

#define SHORTEST_PAUSE (2 * SECOND)
#define LONGEST_PAUSE (15 * SECOND)

static bool is_current(const struct generation *self)
{
    return self == self->pool->current;
}

/* Else it is only there to be swept up. */
static bool needs_policy(const struct generation *self)
{
    return !self->pool->manager->options->only_sweep && (is_current(self) || generation_count_leases(self));
}

/* The pause grows slowly, since claims wait for a pool that is shut; but a try may cost canaries. */
static bool must_retry(struct generation *self, const struct error *failure)
{
    if (!failure)
        return false;
    autofree char *message = xformat(
        "%s: %s",
        is_current(self) ? "the pool is shut" : "sandboxes of an earlier config cannot be taken back yet",
        failure->text);
    generation_problem(self, message);
    self->pause = MIN(MAX(self->pause + self->pause / 8, SHORTEST_PAUSE), LONGEST_PAUSE);
    self->due = manager_now(self->pool->manager) + self->pause;
    return true;
}

static void reconciled(void *context, const struct error *failure)
{
    struct generation *self = context;
    if (must_retry(self, failure))
        return;
    self->stage = STAGE_RECONCILED;
    const struct managed_sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &self->sandboxes, link)
        if (sandbox->sandbox.state == SANDBOX_LEASED && sandbox->lease->rules_unsure)
            allow_settle(sandbox->lease);
    if (is_current(self)) {
        pool_resize(self->pool);
        engine_open(&self->pool->pool, manager_now(self->pool->manager));
    }
}

/* An orphan may still be running, so it keeps its rules until its own detach. */
static void reconcile(struct generation *self)
{
    static const struct operation_handler handler = {.done = reconciled};
    struct instance *policy = self->assembly.policy;
    if (!policy || !policy->plugin->calls.policy.reconcile) {
        reconciled(self, NULL);
        return;
    }
    autostrv struct strv keep = {0};
    const struct managed_sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &self->sandboxes, link)
        strv_add(&keep, sandbox->id);
    strv_sort(&keep);
    int64_t timeout = generation_timeout(self, 4, HOUR); /* it may need canaries */
    warmcell_op op = operation_begin(&self->opening, policy, "reconcile", timeout, &handler, self);
    operation_called(self->opening,
                     policy->plugin->calls.policy.reconcile(policy->self, op, strv_items(&keep)));
}

static int capture_list(void *context, const void *result, struct error *err)
{
    struct warmcell_sandbox_ids list;
    if (!result)
        return error_set(err, EPROTO, "list gave no result");
    abi_copy(&list, sizeof list, result);
    strv_extend(&((struct generation *)context)->listed, list.ids);
    return 0;
}

static void listed(void *context, const struct error *failure)
{
    struct generation *self = context;
    if (must_retry(self, failure))
        return;
    self->stage = STAGE_LISTED;
    sandboxes_take_back(self);
    strv_clear(&self->listed);
    generation_advance(self);
}

static void list(struct generation *self)
{
    static const struct operation_handler handler = {.capture = capture_list, .done = listed};
    struct instance *allocator = self->assembly.allocator;
    if (!allocator->plugin->calls.allocator.list) {
        listed(self, NULL);
        return;
    }
    warmcell_op op = operation_begin(&self->opening, allocator, "list", generation_timeout(self, 1, MINUTE),
                                     &handler, self);
    operation_called(self->opening, allocator->plugin->calls.allocator.list(allocator->self, op));
}

static int open_stored(struct generation *self, bool without_sandbox, struct error *err)
{
    const struct config *latest = self->pool->manager->config;
    const struct stored_pool stored = {self->config_path, self->config_text, self->pool->name,
                                       without_sandbox};
    struct config *config = config_restore(&stored, err);
    if (!config)
        return error_result(err);
    config_take_places(config, latest);
    if (!self->pool->config)
        self->pool->lease = config->pools[0].lease;
    int result = generation_open(self, config, &config->pools[0], err);
    config_free(config);
    return result;
}

static int reopen(struct generation *self, struct error *err)
{
    struct managed_pool *pool = self->pool;
    int result = is_current(self) ? generation_open(self, pool->manager->config, pool->config, err)
                                  : open_stored(self, false, err);
    if (result < 0 && !is_current(self) && open_stored(self, true, &(struct error){0}) == 0)
        result = 0;
    if (result == 0 && needs_policy(self) && (result = generation_start_policy(self, err)) < 0)
        generation_close(self);
    return result;
}

void generation_advance(struct generation *self)
{
    struct error err;
    self->due = NEVER;
    if (self->stage == STAGE_CLOSED && must_retry(self, reopen(self, &err) < 0 ? &err : NULL))
        return;
    if (self->stage == STAGE_OPEN)
        list(self);
    else if (self->stage == STAGE_LISTED && needs_policy(self))
        reconcile(self);
}

void generation_halt(struct generation *self)
{
    self->halted = true;
    self->due = NEVER;
    operation_abandon(&self->opening);
    canaries_halt(self);
}
