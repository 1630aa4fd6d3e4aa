/* One generation of a pool's plugins, from the config that made it until its last sandbox is gone. */
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "programs/manager/internal.h"

#define SHORTEST_TIMEOUT (10 * SECOND)

struct generation *generation_new(struct managed_pool *pool, const struct stored_generation *row)
{
    struct generation *self = xmalloc(sizeof *self);
    *self = (struct generation){.pool = pool,
                                .number = (unsigned)row->number,
                                .config_digest = (uint64_t)row->config_digest,
                                .config_path = xstrdup(row->config_path),
                                .config_text = xstrdup(row->config_text)};
    TAILQ_INSERT_TAIL(&pool->generations, self, link);
    return self;
}

struct generation *generation_find(const struct managed_pool *pool, int64_t number)
{
    struct generation *self = NULL;
    TAILQ_FOREACH (self, &pool->generations, link)
        if (self->number == number)
            break;
    return self;
}

int64_t generation_timeout(const struct generation *self, int starts, int64_t longest)
{
    int64_t start = assembly_limits(&self->assembly, self->assembly.config).start_timeout;
    return MAX(start < longest / starts ? start * starts : longest, SHORTEST_TIMEOUT);
}

void generation_problem(void *generation, const char *message)
{
    struct managed_pool *pool = ((struct generation *)generation)->pool;
    engine_problem(&pool->pool, message, manager_now(pool->manager));
}

static void count_refusals(void *generation, uint64_t count)
{
    ((struct generation *)generation)->pool->meters.denials += count;
}

static int open_plugins(struct generation *self, const struct pool_config *pool, struct error *err)
{
    struct assembly *assembly = &self->assembly;
    const struct assembly_setup setup = {.loop = &self->pool->manager->loop,
                                         .generation = self->number,
                                         .events = {.lost = sandbox_lost,
                                                    .problem = generation_problem,
                                                    .refused = count_refusals,
                                                    .canary = canary_send,
                                                    .context = self}};
    if (assembly_open(assembly, self->config, pool, setup, err) < 0)
        return error_set(err, ENOEXEC, "%s", err->text);
    if (make_folders(assembly->allocator->state_dir, 0711, err) < 0)
        return error_result(err);
    return assembly->policy ? make_folders(assembly->policy->state_dir, 0711, err) : 0;
}

int generation_open(struct generation *self, struct config *config, const struct pool_config *pool,
                    struct error *err)
{
    self->config = config_share(config);
    self->stage = STAGE_OPEN;
    int result = open_plugins(self, pool, err);
    if (result < 0)
        generation_close(self);
    return result;
}

int generation_start_policy(struct generation *self, struct error *err)
{
    self->policy_started = true;
    return assembly_start_policy(&self->assembly, self->config, self->pool->manager->options->is_private,
                                 err);
}

void generation_close(struct generation *self)
{
    operation_abandon(&self->opening);
    assembly_close(&self->assembly);
    config_free(TAKE(self->config));
    strv_clear(&self->listed);
    self->policy_started = false;
    self->stage = STAGE_CLOSED;
}

void generation_retire(struct generation *self)
{
    struct error err;
    if ((self->policy_started || self->stage >= STAGE_LISTED) &&
        assembly_retire_policy(&self->assembly, &err) < 0)
        log_warning("pool \"%s\": its policy left something behind: %s", self->pool->name, err.text);
}

void generation_forget(struct generation *self)
{
    struct error err;
    if (store_remove_generation(self->pool->manager->store, self->pool->name, self->number, &err) < 0)
        log_warning("%s", err.text);
    const struct instance *const instances[] = {self->assembly.allocator, self->assembly.policy};
    for (size_t i = 0; i < ARRAY_SIZE(instances); i++)
        if (instances[i] && (self->number || self != self->pool->current))
            rmdir(instances[i]->state_dir);
}

void generation_free(struct generation *self)
{
    generation_close(self);
    TAILQ_REMOVE(&self->pool->generations, self, link);
    free(self->config_path);
    free(self->config_text);
    free(self);
}

uint32_t generation_count_leases(const struct generation *self)
{
    uint32_t count = 0;
    const struct managed_sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &self->sandboxes, link)
        count += sandbox->sandbox.claim != NULL;
    return count;
}

bool generation_is_quiet(const struct generation *self)
{
    const struct assembly *assembly = &self->assembly;
    if ((assembly->allocator && assembly->allocator->working) ||
        (assembly->policy && assembly->policy->working))
        return false;
    const struct managed_sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &self->sandboxes, link)
        if (sandbox->sandbox.state != SANDBOX_LEASED && self->stage >= STAGE_LISTED)
            break;
    return !sandbox;
}
