/* The calls that only look: List and Status. */
#include <string.h>

#include "programs/manager/internal.h"

void serve_list(struct rpc_call *call, const void *request, void *context)
{
    (void)request;
    const struct caller *caller = context;
    const struct lease *lease = NULL;
    size_t most = 0;
    TAILQ_FOREACH (lease, &caller->manager->in_force, link)
        most++;

    autofree struct lease_message *messages = xcalloc(most, sizeof *messages);
    autofree PROTO(Lease) **leases = xcalloc(most, sizeof(PROTO(Lease) *));
    size_t count = 0;
    TAILQ_FOREACH (lease, &caller->manager->in_force, link)
        if (caller->is_operator || strcmp(lease->owner, caller->name) == 0) {
            leases[count] = lease_describe(lease, &messages[count]);
            count++;
        }

    PROTO(ListResponse) response = PROTO_INIT(LIST_RESPONSE);
    response.n_leases = count;
    response.leases = leases;
    rpc_call_reply(call, &response);
}

struct pool_message {
    PROTO(PoolStatus) status;
    struct strv unenforced;
    PROTO(EstimatorNumber) numbers[WARMCELL_MAX_NUMBERS];
    PROTO(EstimatorNumber) * number_pointers[WARMCELL_MAX_NUMBERS];
};

static char *name_of(const struct plugin_config *choice)
{
    return choice->plugin ? (char *)choice->plugin->descriptor.name : NULL;
}

static void describe_numbers(struct warmcell_decision *decision, struct pool_message *message)
{
    for (uint32_t i = 0; i < decision->number_count; i++) {
        PROTO(EstimatorNumber) *number = message->number_pointers[i] = &message->numbers[i];
        warmcell__v1__estimator_number__init(number);
        number->name = decision->numbers[i].name;
        number->value = decision->numbers[i].value;
    }
    message->status.n_estimator_numbers = decision->number_count;
    message->status.estimator_numbers = message->number_pointers;
}

static void describe_plugins(const struct managed_pool *pool, struct pool_message *message)
{
    PROTO(PoolStatus) *status = &message->status;
    status->allocator = name_of(&pool->config->allocator);
    status->estimator = name_of(&pool->config->estimator);
    status->policy = name_of(&pool->config->policy);
    status->isolation = (char *)assembly_isolation(&pool->current->assembly);
    assembly_unenforced(&pool->current->assembly, &message->unenforced);
    status->n_unenforced_limits = message->unenforced.count;
    status->unenforced_limits = message->unenforced.items;
}

static PROTO(PoolStatus) * describe_pool(struct managed_pool *managed_pool, struct pool_message *message)
{
    struct pool *pool = &managed_pool->pool;
    PROTO(PoolStatus) *status = &message->status;
    warmcell__v1__pool_status__init(status);
    status->name = managed_pool->name;
    status->removed = !managed_pool->config;
    if (managed_pool->config)
        describe_plugins(managed_pool, message);

    status->leased_outdated = pool_count_outdated(managed_pool);
    status->target = pool->target;
    status->provisioning = pool->count[SANDBOX_PROVISIONING];
    status->ready = pool->count[SANDBOX_READY];
    status->leased = pool->count[SANDBOX_BINDING] + pool->count[SANDBOX_LEASED];
    status->waiting = pool->waiting;
    status->destroying = pool->count[SANDBOX_DESTROYING];
    status->claims = pool->total.claims;
    status->hits = pool->total.hits;
    status->created = pool->total.created;
    status->destroyed = pool->total.destroyed;
    status->failed = pool->total.failed;
    status->estimator_errors = pool->total.estimator_errors;
    status->last_error = pool->last_error;
    status->last_error_at_us =
        pool->last_error[0] ? manager_utc(managed_pool->manager, pool->last_error_at) : 0;

    describe_numbers(&pool->estimate.decision, message);
    return status;
}

void serve_status(struct rpc_call *call, const void *request, void *context)
{
    (void)request;
    const struct manager *manager = ((const struct caller *)context)->manager;
    if (!access_check_known(call, context))
        return;
    struct managed_pool *pool = NULL;
    size_t most = 0;
    TAILQ_FOREACH (pool, &manager->pools, link)
        most++;
    autofree struct pool_message *messages = xcalloc(most, sizeof *messages);
    autofree PROTO(PoolStatus) **pools = xcalloc(most, sizeof(PROTO(PoolStatus) *));
    size_t count = 0;
    TAILQ_FOREACH (pool, &manager->pools, link)
        if (pool->config || pool_size(&pool->pool)) {
            pools[count] = describe_pool(pool, &messages[count]);
            count++;
        }

    PROTO(StatusResponse) response = PROTO_INIT(STATUS_RESPONSE);
    response.draining = manager->draining;
    response.n_pools = count;
    response.pools = pools;
    rpc_call_reply(call, &response);
    for (size_t i = 0; i < count; i++)
        strv_clear(&messages[i].unenforced);
}
