#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "programs/cli/command.h"
#include "programs/cli/handles.h"
#include "programs/cli/output.h"
#include "sdk/c/control.h"

enum {
    WATCH_PAUSE_MS = 1000
};

static json_t *pool_json(const PROTO(PoolStatus) * pool)
{
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"target", pool->target},
        {"provisioning", pool->provisioning},
        {"ready", pool->ready},
        {"leased", pool->leased},
        {"waiting", pool->waiting},
        {"destroying", pool->destroying},
        {"claims", pool->claims},
        {"hits", pool->hits},
        {"created", pool->created},
        {"destroyed", pool->destroyed},
        {"failed", pool->failed},
        {"estimator_errors", pool->estimator_errors},
        {"leased_outdated", pool->leased_outdated},
    };
    json_t *object = json_pack("{so so so so so}", "name", json_text(pool->name), "allocator",
                               json_text(pool->allocator), "estimator", json_text(pool->estimator), "policy",
                               json_text(pool->policy), "isolation", json_text(pool->isolation));
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        json_object_set_new(object, counts[i].name, json_integer((json_int_t)counts[i].value));
    json_object_set_new(object, "removed", json_boolean(pool->removed));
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

static json_t *status_json(const PROTO(StatusResponse) * status)
{
    json_t *pools = json_array();
    for (size_t i = 0; i < status->n_pools; i++)
        json_array_append_new(pools, pool_json(status->pools[i]));
    return json_pack("{so sb}", "pools", pools, "draining", status->draining);
}

static void print_notes(PROTO(PoolStatus) * pool)
{
    for (size_t i = 0; i < pool->n_unenforced_limits; i++)
        printf("%s: the limit on %s is not enforced; the manager's log says why\n", pool->name,
               pool->unenforced_limits[i]);
    if (pool->removed)
        printf("%s: it was removed, and takes no claims\n", pool->name);
    else if (pool->leased_outdated)
        printf("%s: leases of an earlier config: %u\n", pool->name, pool->leased_outdated);
    if (pool->last_error[0])
        printf("%s: last error, at %s: %s\n", pool->name, clock_format_utc(pool->last_error_at_us).text,
               pool->last_error);
}

static const char *or_dash(const char *text)
{
    return text[0] ? text : "-";
}

static void print_as_table(const PROTO(StatusResponse) * status)
{
    autostrv struct strv cells = {0};
    STRV_ADD(&cells, "POOL", "ALLOCATOR", "ISOLATION", "ESTIMATOR", "POLICY", "TARGET", "STARTING", "READY",
             "LEASED", "WAITING", "CLAIMS", "HITS");
    size_t columns = cells.count;
    for (size_t i = 0; i < status->n_pools; i++) {
        const PROTO(PoolStatus) *pool = status->pools[i];
        STRV_ADD(&cells, pool->name, or_dash(pool->allocator), or_dash(pool->isolation),
                 or_dash(pool->estimator), or_dash(pool->policy));
        const uint64_t counts[] = {pool->target,  pool->provisioning, pool->ready, pool->leased,
                                   pool->waiting, pool->claims,       pool->hits};
        for (size_t j = 0; j < ARRAY_SIZE(counts); j++)
            strv_addf(&cells, "%" PRIu64, counts[j]);
    }
    print_table(&cells, columns);
    for (size_t i = 0; i < status->n_pools; i++)
        print_notes(status->pools[i]);
    if (status->draining)
        puts("the manager is draining; `warmcell drain --cancel` has it take claims again");
}

static PROTO(StatusResponse) * ask(warmcell_manager *manager, struct warmcell_error *error)
{
    return control_call(manager, &RPC_STATUS, &(PROTO(StatusRequest))PROTO_INIT(STATUS_REQUEST),
                        CONTROL_TIMEOUT, error);
}

/* A terminal shows the latest alone. */
static void print_frame(const PROTO(StatusResponse) * status, bool json)
{
    if (json) {
        json_auto_t *document = status_json(status);
        json_dumpf(document, stdout, JSON_COMPACT);
    } else {
        printf("%s%s\n", isatty(STDOUT_FILENO) ? "\033[H\033[J" : "", clock_format_utc(clock_utc()).text);
        print_as_table(status);
    }
    putchar('\n');
}

/* It goes on through a restart of the manager, until nobody reads it. */
static int watch(const struct command *self, warmcell_manager *manager, bool json)
{
    struct pollfd reader = {.fd = STDOUT_FILENO};
    bool answered = true;
    do {
        struct warmcell_error error;
        automessage PROTO(StatusResponse) *status = ask(manager, &error);
        if (!status && error.code == WARMCELL_ERROR_DENIED)
            return command_failed(self, error.message);
        if (status)
            print_frame(status, json);
        else if (answered)
            command_failed(self, error.message);
        answered = status;
    } while (fflush(stdout) == 0 && poll(&reader, 1, WATCH_PAUSE_MS) <= 0);
    return 0;
}

static int status_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    bool json = false;
    bool watches = false;
    const struct flag flags[] = {
        {"--watch", NULL, "print it every second; with --json, one document on each line",
         .toggle = &watches},
        FLAG_JSON(&json),
        FLAG_MANAGER(&address),
        {0},
    };
    command_parse(self, argv, flags);

    struct warmcell_error error;
    automanager warmcell_manager *manager = NULL;
    if (warmcell_manager_open(address, &manager, &error))
        return command_failed(self, error.message);
    if (watches)
        return watch(self, manager, json);
    automessage PROTO(StatusResponse) *status = ask(manager, &error);
    if (!status)
        return command_failed(self, error.message);
    if (json)
        print_json(status_json(status));
    else
        print_as_table(status);
    return 0;
}

const struct command command_status = {
    .name = "status",
    .summary = "Show the manager's pools",
    .usage = "[--watch] [--json]",
    .example = "warmcell status --json",
    .main = status_main,
};
