/* Each sandbox is a pod. */
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/plugin/report.h"
#include "plugins/allocators/kubernetes/manifest.h"
#include "plugins/allocators/kubernetes/pods.h"

enum {
    STARTS_IN_FLIGHT = 64 /* enough pending pods to make an autoscaler add several nodes */
};

/* In the order of WARMCELL_ISOLATION_*. */
static const char *const isolations[] = {"shared-kernel", "user-kernel", "vm", NULL};

static int find_isolation(struct fleet *fleet, struct error *err)
{
    const char *class = fleet->host->option_string(fleet->host, "runtime_class");
    const char *declared = fleet->host->option_string(fleet->host, "isolation");
    fleet->isolation = class[0] ? isolation_of_runtime(class) : WARMCELL_ISOLATION_SHARED_KERNEL;
    for (uint32_t i = 0; declared && isolations[i]; i++)
        if (strcmp(declared, isolations[i]) == 0)
            fleet->isolation = WARMCELL_ISOLATION_SHARED_KERNEL + i;
    if (!fleet->isolation)
        return error_set(
            err, EINVAL,
            "the runtime_class \"%s\" names neither gVisor nor Kata; say what it is with the option "
            "`isolation`",
            class);
    return 0;
}

static void fleet_close(void *self)
{
    struct fleet *fleet = self;
    while (!LIST_EMPTY(&fleet->pods))
        pod_free(LIST_FIRST(&fleet->pods));
    watch_stop(fleet->watch);
    kube_close(fleet->kube);
    json_decref(fleet->template);
    free(fleet->collection);
    free(fleet);
}

static int32_t fleet_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    struct error err;
    struct fleet *fleet = xcalloc(1, sizeof *fleet);
    fleet->host = host;
    fleet->kube = find_isolation(fleet, &err) < 0 ? NULL : kube_open(host, &err);
    if (!fleet->kube) {
        fleet_close(fleet);
        return report_failure(failure, &err);
    }
    fleet->namespace = kube_access(fleet->kube)->namespace;
    fleet->collection = xformat("/api/v1/namespaces/%s/pods", fleet->namespace);
    *self = fleet;
    return 0;
}

#define PIDS_REASON "the pods of a node share one count of processes, unless runtime_class is gVisor or Kata"
#define DISK_REASON "disk bounds each file root by itself, unless `volumes` is \"one\""

static int32_t fleet_describe(void *self, const struct warmcell_sandbox_settings *settings,
                              struct warmcell_allocator_info *info, struct warmcell_message *failure)
{
    struct fleet *fleet = self;
    const struct warmcell_host *host = fleet->host;
    struct error err;
    if (!settings->image) {
        error_fill(&err, EINVAL, "a pod needs sandbox.image, and cannot have a rootfs of this host");
        return report_failure(failure, &err);
    }
    fleet->template = manifest_template(host, settings, fleet->isolation, &err);
    if (!fleet->template)
        return report_failure(failure, &err);

    bool counts_pids = fleet->isolation != WARMCELL_ISOLATION_SHARED_KERNEL;
    bool bounds_disk = manifest_shares_disk(host, fleet->isolation);
    const char *class = host->option_string(host, "runtime_class");
    info->isolation = fleet->isolation;
    info->attachments = WARMCELL_ATTACHMENT_POD;
    info->flags = WARMCELL_ALLOCATOR_TCP;
    info->unenforced = (counts_pids ? 0 : WARMCELL_LIMIT_PIDS) | (bounds_disk ? 0 : WARMCELL_LIMIT_DISK);
    info->unenforced_reason = counts_pids   ? DISK_REASON
                              : bounds_disk ? PIDS_REASON
                                            : PIDS_REASON "; " DISK_REASON;
    info->max_starting = STARTS_IN_FLIGHT;
    info->runtime = class[0] ? class : "the cluster's default runtime";
    info->start_timeout = host->option_integer(host, "start_timeout");
    return 0;
}

static const struct warmcell_option options[] = {
    {.name = "guest_image",
     .type = WARMCELL_OPTION_STRING,
     .flags = WARMCELL_OPTION_REQUIRED,
     .help = "warmcell's own image, of this version, from which each pod copies the guest"},
    {.name = "guest_path",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "/opt/warmcell/guest/warmcell-guest",
     .help = "where the guest is in that image"},
    {.name = "runtime_class",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "gvisor",
     .help =
         "a RuntimeClass of gVisor or Kata; \"\" for the cluster's default, which shares the node's kernel"},
    {.name = "isolation",
     .type = WARMCELL_OPTION_STRING,
     .choices = isolations,
     .help = "what that class gives; by default it follows from the names of the class and of its handler"},
    ACCESS_OPTIONS,
    {.name = "node_selector",
     .type = WARMCELL_OPTION_STRINGS,
     .help = "KEY=VALUE labels that a node must have"},
    {.name = "tolerations", .type = WARMCELL_OPTION_STRINGS, .help = "taints, each KEY[=VALUE][:EFFECT]"},
    {.name = "labels", .type = WARMCELL_OPTION_STRINGS, .help = "KEY=VALUE, for each pod"},
    {.name = "annotations", .type = WARMCELL_OPTION_STRINGS, .help = "KEY=VALUE, for each pod"},
    {.name = "priority_class", .type = WARMCELL_OPTION_STRING, .help = "a PriorityClass"},
    {.name = "service_account",
     .type = WARMCELL_OPTION_STRING,
     .help = "the pods' account; they never get its token"},
    {.name = "image_pull_policy",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "IfNotPresent",
     .choices = (const char *const[]){"IfNotPresent", "Always", "Never", NULL},
     .help = "for both images"},
    {.name = "image_pull_secrets",
     .type = WARMCELL_OPTION_STRINGS,
     .help = "names of secrets in the namespace"},
    {.name = "cpu_request",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "0.1",
     .minimum = 0.001,
     .maximum = 4096,
     .help = "the cores that the scheduler sets aside for a pod, at most sandbox.cpus"},
    {.name = "memory_request",
     .type = WARMCELL_OPTION_SIZE,
     .help = "the memory that it sets aside; by default sandbox.memory"},
    {.name = "volumes",
     .type = WARMCELL_OPTION_STRING,
     .choices = (const char *const[]){"one", "separate", NULL},
     .help =
         "whether the file roots share one volume, which needs subPath; by default they do, except in a VM"},
    {.name = "start_timeout",
     .type = WARMCELL_OPTION_DURATION,
     .default_value = "15m",
     .minimum = SECOND,
     .maximum = DAY,
     .help = "how long a pod may wait for a node and its images before another takes its place"},
    {0},
};

static const struct warmcell_allocator calls = {
    .common = {.size = sizeof calls, .open = fleet_open, .close = fleet_close},
    .describe = fleet_describe,
    .create = pods_create,
    .destroy = pods_destroy,
    .list = pods_list,
    .adopt = pods_adopt,
    .phase = pods_phase,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "kubernetes",
    .version = WARMCELL_VERSION,
    .summary = "a pod for each sandbox, under gVisor or Kata",
    .calls = &calls.common,
    .options = options,
};
