#include <sys/param.h>

#include "lib/base/units.h"
#include "programs/cli/command.h"
#include "programs/cli/handles.h"
#include "programs/cli/output.h"
#include "sdk/c/control.h"

static char *key_of(const PROTO(Lease) * lease)
{
    return lease->key ? xformat("%s/%s", lease->key->agent, lease->key->id) : NULL;
}

static void print_as_json(const PROTO(ListResponse) * list)
{
    json_t *leases = json_array();
    for (size_t i = 0; i < list->n_leases; i++) {
        const PROTO(Lease) *lease = list->leases[i];
        autofree char *key = key_of(lease);
        json_array_append_new(leases,
                              json_pack("{so so so so so so so}", "id", json_text(lease->id), "pool",
                                        json_text(lease->pool), "key", json_text(key), "owner",
                                        json_text(lease->owner), "isolation", json_text(lease->isolation),
                                        "claimed_at", json_time(lease->claimed_at_us), "expires_at",
                                        json_time(lease->expires_at_us)));
    }
    print_json(json_pack("{so}", "leases", leases));
}

static struct unit_text in_seconds(int64_t duration)
{
    return format_duration(MAX(duration, 0) / SECOND * SECOND);
}

static void print_as_table(const PROTO(ListResponse) * list)
{
    autostrv struct strv cells = {0};
    STRV_ADD(&cells, "ID", "POOL", "OWNER", "AGE", "ENDS IN", "KEY");
    size_t columns = cells.count;
    int64_t now = clock_utc();
    for (size_t i = 0; i < list->n_leases; i++) {
        const PROTO(Lease) *lease = list->leases[i];
        autofree char *key = key_of(lease);
        struct unit_text age = in_seconds(now - lease->claimed_at_us);
        struct unit_text left = in_seconds(lease->expires_at_us - now);
        STRV_ADD(&cells, lease->id, lease->pool, lease->owner, age.text, left.text, key ? key : "-");
    }
    print_table(&cells, columns);
}

static int list_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    bool json = false;
    const struct flag flags[] = {FLAG_JSON(&json), FLAG_MANAGER(&address), {0}};
    command_parse(self, argv, flags);

    struct warmcell_error error;
    automanager warmcell_manager *manager = NULL;
    automessage PROTO(ListResponse) *list = NULL;
    if (warmcell_manager_open(address, &manager, &error) ||
        !(list = control_call(manager, &RPC_LIST, &(PROTO(ListRequest))PROTO_INIT(LIST_REQUEST),
                              CONTROL_TIMEOUT, &error)))
        return command_failed(self, error.message);
    (json ? print_as_json : print_as_table)(list);
    return 0;
}

const struct command command_list = {
    .name = "list",
    .summary = "Show your leases; an operator sees everyone's",
    .usage = "[--json]",
    .example = "warmcell list --json",
    .main = list_main,
};
