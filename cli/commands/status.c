#include <inttypes.h>

#include "cli/command.h"
#include "cli/handles.h"
#include "cli/output.h"
#include "client/control.h"

static json_t *pool_json(const PROTO(PoolStatus) * pool)
{
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"target", pool->target},   {"provisioning", pool->provisioning},
        {"ready", pool->ready},     {"leased", pool->leased},
        {"waiting", pool->waiting}, {"destroying", pool->destroying},
        {"claims", pool->claims},   {"hits", pool->hits},
        {"created", pool->created}, {"destroyed", pool->destroyed},
        {"failed", pool->failed},   {"estimator_errors", pool->estimator_errors},
    };
    json_t *object = json_pack("{so so so so so}", "name", json_text(pool->name), "allocator",
                               json_text(pool->allocator), "estimator", json_text(pool->estimator), "policy",
                               json_text(pool->policy), "isolation", json_text(pool->isolation));
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        json_object_set_new(object, counts[i].name, json_integer((json_int_t)counts[i].value));
    json_object_set_new(object, "last_error", json_text(pool->last_error));
    json_object_set_new(object, "last_error_at", json_time(pool->last_error_at_us));
    json_object_set_new(object, "unenforced_limits",
                        json_texts((const char *const *)pool->unenforced_limits, pool->n_unenforced_limits));

    json_t *numbers = json_object();
    for (size_t i = 0; i < pool->n_estimator_numbers; i++)
        json_object_set_new(numbers, pool->estimator_numbers[i]->name,
                            json_real(pool->estimator_numbers[i]->value));
    json_object_set_new(object, "estimator_numbers", numbers);
    return object;
}

static void print_as_json(const PROTO(StatusResponse) * status)
{
    json_t *pools = json_array();
    for (size_t i = 0; i < status->n_pools; i++)
        json_array_append_new(pools, pool_json(status->pools[i]));
    print_json(json_pack("{so}", "pools", pools));
}

static void print_notes(PROTO(PoolStatus) * pool)
{
    for (size_t i = 0; i < pool->n_unenforced_limits; i++)
        printf("%s: the limit on %s is not enforced; the manager's log says why\n", pool->name,
               pool->unenforced_limits[i]);
    if (pool->last_error[0])
        printf("%s: last error, at %s: %s\n", pool->name, clock_format_utc(pool->last_error_at_us).text,
               pool->last_error);
}

static void print_as_table(const PROTO(StatusResponse) * status)
{
    autostrv struct strv cells = {0};
    STRV_ADD(&cells, "POOL", "ALLOCATOR", "ISOLATION", "ESTIMATOR", "POLICY", "TARGET", "STARTING", "READY",
             "LEASED", "WAITING", "CLAIMS", "HITS");
    size_t columns = cells.count;
    for (size_t i = 0; i < status->n_pools; i++) {
        const PROTO(PoolStatus) *pool = status->pools[i];
        STRV_ADD(&cells, pool->name, pool->allocator, pool->isolation, pool->estimator,
                 pool->policy[0] ? pool->policy : "-");
        const uint64_t counts[] = {pool->target,  pool->provisioning, pool->ready, pool->leased,
                                   pool->waiting, pool->claims,       pool->hits};
        for (size_t j = 0; j < ARRAY_SIZE(counts); j++)
            strv_addf(&cells, "%" PRIu64, counts[j]);
    }
    print_table(&cells, columns);
    for (size_t i = 0; i < status->n_pools; i++)
        print_notes(status->pools[i]);
}

static int status_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    bool json = false;
    const struct flag flags[] = {FLAG_JSON(&json), FLAG_MANAGER(&address), {0}};
    command_parse(self, argv, flags);

    struct warmcell_error error;
    automanager warmcell_manager *manager = NULL;
    automessage PROTO(StatusResponse) *status = NULL;
    if (warmcell_manager_open(address, &manager, &error) ||
        !(status = control_call(manager, &RPC_STATUS, &(PROTO(StatusRequest))PROTO_INIT(STATUS_REQUEST),
                                CONTROL_TIMEOUT, &error)))
        return command_failed(self, error.message);
    (json ? print_as_json : print_as_table)(status);
    return 0;
}

const struct command command_status = {
    .name = "status",
    .summary = "Show the manager's pools",
    .usage = "[--json]",
    .example = "warmcell status --json",
    .main = status_main,
};
