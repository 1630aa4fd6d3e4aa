/* What an earlier manager left: its leases go on, and all else is destroyed. The leases are in force from the
 * first moment, so that they can be renewed while their plugins are still opening. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/tree.h"
#include "programs/manager/internal.h"

static int restore_generation(void *manager, const struct stored_generation *row, struct error *err)
{
    if (!config_is_pool_name(row->pool) || row->number < 0 || row->number >= MAX_GENERATIONS)
        return error_set(err, EBADMSG, "a pool's config has a bad name or number");
    generation_new(pool_get(manager, row->pool), row);
    return 0;
}

static bool is_sane(const struct stored_lease *row)
{
    const int64_t times[] = {row->arrived_at, row->granted_at, row->expires_at, row->wait, row->lead_time};
    for (size_t i = 0; i < ARRAY_SIZE(times); i++)
        if (times[i] < 0 || times[i] > 1000 * MAX_LEASE)
            return false;
    return is_sandbox_id(row->id) && !row->key_agent == !row->key_id && text_is_printable(row->owner) &&
           text_is_printable(row->isolation) && strlen(row->token_hash) == sizeof(struct secret_hash) - 1 &&
           (!row->key_id || (text_is_printable(row->key_agent) && text_is_printable(row->key_id)));
}

static int restore_lease(void *context, const struct stored_lease *row, struct error *err)
{
    struct manager *manager = context;
    struct managed_pool *pool = pool_find(manager, row->pool);
    struct generation *generation = pool ? generation_find(pool, row->generation) : NULL;
    autorules struct rules rules = {0};
    if (!generation || !is_sane(row))
        return error_set(err, EBADMSG, "lease %.64s has a value that cannot be", row->id);
    if (allow_parse(&rules, row->allow, err) < 0)
        return error_wrap(err, "lease %s", row->id);

    struct lease *lease = lease_new(pool, row->owner, row->key_agent, row->key_id, row->request_hash);
    snprintf(lease->id, sizeof lease->id, "%s", row->id);
    snprintf(lease->isolation, sizeof lease->isolation, "%s", row->isolation);
    snprintf(lease->token_hash.text, sizeof lease->token_hash.text, "%s", row->token_hash);
    allow_set(lease, &rules);
    lease->rules_unsure = !row->allow_applied;
    lease->claim.attempt = (uint32_t)row->attempt;
    lease->claim.unconfirmed = row->expires_at == row->granted_at;
    lease->granted_at = row->granted_at;
    lease->record = (struct claim_record){.arrived_at = manager_time(manager, row->arrived_at),
                                          .granted = true,
                                          .granted_at = manager_time(manager, row->granted_at),
                                          .wait = row->wait,
                                          .lead_time = row->lead_time};

    int64_t now = manager_now(manager);
    struct managed_sandbox *sandbox = sandbox_new(generation, row->id);
    engine_adopt(&pool->pool, &sandbox->sandbox, &lease->claim,
                 MAX(manager_time(manager, row->expires_at), now + TIME_TO_RENEW), now);
    access_count(pool, lease->owner, 1);
    lease_begin(lease);
    return 0;
}

/* With the store moved away, a folder is all that is known of a generation. Today's config has to sweep it.
 */
static void find_unstored_generations(struct manager *manager)
{
    const struct config *config = manager->config;
    autofree char *run = path_join(config->state_dir, "run");
    autostrv struct strv names = {0};
    list_folder(AT_FDCWD, run, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *suffix = names.items[i];
        const char *name = strsep(&suffix, "+");
        unsigned number = 0;
        if (!suffix || !name[0] || !decimal_parse(suffix, strlen(suffix), MAX_GENERATIONS - 1, &number) ||
            config_find_pool(config, name, &(struct error){0}) < 0)
            continue;
        struct managed_pool *pool = pool_get(manager, name);
        if (!generation_find(pool, number))
            generation_new(pool, &(struct stored_generation){name, number, 0, config->path, config->text});
    }
}

int recover(struct manager *manager, struct error *err)
{
    static const struct store_reader reader = {restore_generation, restore_lease};
    manager->store = store_open(manager->config->state_dir, err);
    if (!manager->store || store_read(manager->store, &reader, manager, err) < 0)
        return error_result(err);
    find_unstored_generations(manager);
    return 0;
}

static void adopt(void *context);

static void adopted(void *context, const struct error *failure)
{
    struct managed_sandbox *self = context;
    if (failure && failure->code == ESRCH)
        sandbox_lost(self->generation, self->id, WARMCELL_LOST_DIED, failure->text);
    else if (failure)
        sandbox_retry(self, "taken back", failure, adopt);
    else
        audit_lease(self->lease, "adopt", NULL);
}

static void adopt(void *context)
{
    static const struct operation_handler handler = {.done = adopted};
    struct managed_sandbox *self = context;
    struct instance *allocator = self->generation->assembly.allocator;
    warmcell_op op = operation_begin(&self->operation, allocator, "adopt",
                                     generation_timeout(self->generation, 1, MINUTE), &handler, self);
    operation_called(self->operation, allocator_calls(self)->adopt(allocator->self, op, self->id));
}

static bool is_listed(const struct generation *generation, const char *id)
{
    const struct strv *listed = &generation->listed;
    return listed->count && bsearch(&id, listed->items, listed->count, sizeof(char *), by_text_pointer);
}

void sandboxes_take_back(struct generation *generation)
{
    struct managed_pool *pool = generation->pool;
    size_t kept = 0;
    size_t orphans = 0;
    strv_sort(&generation->listed);
    struct managed_sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &generation->sandboxes, link) {
        if (sandbox->sandbox.state == SANDBOX_DESTROYING) {
            sandbox_tear_down(&sandbox->sandbox);
        } else if (!is_listed(generation, sandbox->id) || !allocator_calls(sandbox)->adopt) {
            sandbox_lost(generation, sandbox->id, WARMCELL_LOST_DIED,
                         "it did not outlast the manager before");
        } else {
            adopt(sandbox);
            kept++;
        }
    }
    for (const char *const *id = strv_items(&generation->listed); *id; id++) {
        if (!is_sandbox_id(*id) || sandbox_find(pool->manager, *id))
            continue;
        engine_orphan(&pool->pool, &sandbox_new(generation, *id)->sandbox, manager_now(pool->manager));
        orphans++;
    }
    if (kept || orphans)
        log_info("pool \"%s\": taking back %zu leased sandboxes, and removing %zu others that an earlier "
                 "manager left",
                 pool->name, kept, orphans);
}
