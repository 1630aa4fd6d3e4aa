/* Who may do what, and how many claims each caller has. */
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/base/tree.h"
#include "programs/manager/internal.h"

struct holder {
    uint32_t count;
    char owner[];
};

static struct holder *find_holder(const struct managed_pool *pool, const char *owner)
{
    char *found = tree_find(&pool->holders, owner, by_text);
    return found ? CONTAINER_OF(found, struct holder, owner) : NULL;
}

void access_count(struct managed_pool *pool, const char *owner, int change)
{
    struct holder *holder = find_holder(pool, owner);
    if (!holder) {
        holder = xcalloc(1, sizeof *holder + strlen(owner) + 1);
        memcpy(holder->owner, owner, strlen(owner) + 1);
        tree_add(&pool->holders, holder->owner, by_text);
    }
    holder->count += (uint32_t)change;
    if (holder->count)
        return;
    tree_remove(&pool->holders, holder->owner, by_text);
    free(holder);
}

static int check_admitted(const struct managed_pool *pool, const struct caller *caller,
                          const struct access_entry **entry, struct error *err)
{
    *entry = access_find(&pool->config->access, &caller->credentials);
    if (*entry || caller->is_operator)
        return 0;
    return error_set(err, EACCES, "pool \"%s\" does not admit %s; %s", pool->name, caller->name,
                     pool->config->access.count
                         ? "its `access` setting says whom it does"
                         : "it is for the manager's own user, root and the group \"warmcell\"");
}

int access_check_again(const struct managed_pool *pool, const struct lease *lease, struct error *err)
{
    struct caller caller = {.credentials = lease->credentials, .is_operator = lease->by_operator};
    snprintf(caller.name, sizeof caller.name, "%s", lease->owner);
    caller.credentials.certificate = text_after(lease->owner, "name:");
    return pool->config ? check_admitted(pool, &caller, &(const struct access_entry *){NULL}, err) : 0;
}

int access_check_claim(const struct managed_pool *pool, const struct caller *caller,
                       const struct claim *claim, struct error *err)
{
    const struct access_entry *entry = NULL;
    if (check_admitted(pool, caller, &entry, err) < 0)
        return error_result(err);
    const struct holder *holder = entry && entry->max_leases ? find_holder(pool, caller->name) : NULL;
    if (holder && holder->count - engine_count_displaced(&pool->pool, claim) >= entry->max_leases)
        return error_set(err, EDQUOT, "pool \"%s\" limits %s to %u lease%s (max_leases); release one",
                         pool->name, caller->name, entry->max_leases, entry->max_leases == 1 ? "" : "s");
    return 0;
}

bool access_is_known(const struct caller *caller)
{
    bool known = caller->is_operator || caller->credentials.is_default;
    const struct managed_pool *pool = NULL;
    TAILQ_FOREACH (pool, &caller->manager->pools, link)
        known = known || find_holder(pool, caller->name) ||
                (pool->config && access_find(&pool->config->access, &caller->credentials));
    return known;
}

bool access_check_known(struct rpc_call *call, const struct caller *caller)
{
    bool known = access_is_known(caller);
    if (!known)
        rpc_call_fail(call, RPC_PERMISSION_DENIED, "no pool of this manager admits %s", caller->name);
    return known;
}

bool access_check_operator(struct rpc_call *call, const struct caller *caller)
{
    if (!caller->is_operator)
        rpc_call_fail(call, RPC_PERMISSION_DENIED,
                      "this takes an operator: root, the manager's own user, or a name in tls.operators");
    return caller->is_operator;
}
