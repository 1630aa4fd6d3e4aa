/* Each sandbox is a container of containerd's, by default in a Kata virtual machine. It joins the policy's
 * network namespace, and its guest is reached over TCP. */
#include <sys/param.h>
#include <unistd.h>

#include "lib/plugin/report.h"
#include "lib/rules/address.h"
#include "plugins/allocators/kata/internal.h"

static int check_options(const struct site *site, const char *socket, struct error *err)
{
    const char *const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    if (!site->namespace[0] || site->namespace[strspn(site->namespace, letters)])
        return error_set(err, EINVAL,
                         "namespace: it may have only letters, digits, dots, hyphens and underscores");
    if (socket[0] != '/' || site->cgroup_parent[0] != '/' ||
        (site->shim_config && site->shim_config[0] != '/'))
        return error_set(err, EINVAL, "socket, cgroup_parent and config must be absolute paths");
    if (site->shim_config && access(site->shim_config, R_OK) < 0)
        return error_errno(err, "config: cannot read %s", site->shim_config);
    return 0;
}

static int32_t kata_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    autofree struct allocator *allocator = xcalloc(1, sizeof *allocator);
    struct site *site = &allocator->site;
    *site = (struct site){.host = host,
                          .namespace = host->option_string(host, "namespace"),
                          .snapshotter = host->option_string(host, "snapshotter"),
                          .shim_config = host->option_string(host, "config"),
                          .cgroup_parent = host->option_string(host, "cgroup_parent"),
                          .first_id = (uint32_t)host->option_integer(host, "first_id")};
    const char *socket = host->option_string(host, "socket");
    struct error err;
    if (check_options(site, socket, &err) < 0 ||
        shim_find(&site->shim, host, socket, host->option_string(host, "runtime"), &err) < 0)
        return report_failure(failure, &err);
    *self = TAKE(allocator);
    return 0;
}

static int32_t kata_describe(void *self, const struct warmcell_sandbox_settings *settings,
                             struct warmcell_allocator_info *info, struct warmcell_message *failure)
{
    struct site *site = &((struct allocator *)self)->site;
    if (site->shim_config && site->shim.isolation == WARMCELL_ISOLATION_SHARED_KERNEL)
        return report_failure(failure,
                              &(struct error){EINVAL, "config: only Kata's shim and gVisor's read one"});
    site->image = settings->rootfs ? NULL : xstrdup(settings->image);
    site->memory = settings->memory + settings->disk;
    site->cpus = settings->cpus;
    site->pids = settings->pids;

    info->isolation = site->shim.isolation;
    info->runtime = site->shim.description;
    info->attachments = WARMCELL_ATTACHMENT_VETH;
    info->flags = WARMCELL_ALLOCATOR_TCP;
    info->max_starting = (uint32_t)MAX(4, sysconf(_SC_NPROCESSORS_ONLN));
    return 0;
}

/* Not in open(), which must start nothing. */
static int32_t connect_once(struct allocator *allocator)
{
    struct site *site = &allocator->site;
    struct error err;
    if (!site->client)
        site->client = containerd_connect(site->host->option_string(site->host, "socket"), site->namespace);
    if (!allocator->events)
        allocator->events = events_start(site, watch_event, allocator, &err);
    return allocator->events ? 0 : error_result(&err);
}

static struct sandbox *add(struct allocator *allocator, const char *id)
{
    struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    sandbox->allocator = allocator;
    container_init(&sandbox->container, &allocator->site, id);
    tree_add(&allocator->by_id, sandbox->container.id, by_text);
    LIST_INSERT_HEAD(&allocator->sandboxes, sandbox, link);
    return sandbox;
}

static void forget(struct sandbox *sandbox)
{
    const struct warmcell_host *host = sandbox->allocator->site.host;
    host->cancel(host, sandbox->obituary);
    tree_remove(&sandbox->allocator->by_id, sandbox->container.id, by_text);
    LIST_REMOVE(sandbox, link);
    container_clear(&sandbox->container);
    free(sandbox->bootstrap);
    free(sandbox);
}

static void kata_close(void *self)
{
    struct allocator *allocator = self;
    events_stop(allocator->events);
    for (const char *id = NULL; (id = tree_any(&allocator->by_id));)
        forget(sandbox_find(allocator, id));
    rpc_client_free(allocator->site.client);
    free(allocator->site.shim.description);
    free(allocator->site.image);
    free(allocator);
}

static int32_t in_background(struct sandbox *sandbox, void (*body)(void *), void (*done)(void *))
{
    const struct warmcell_host *host = sandbox->allocator->site.host;
    int32_t status = connect_once(sandbox->allocator);
    if (status == 0)
        status = host->work(host, body, done, sandbox);
    sandbox->busy = status == 0;
    return status;
}

static void run_removal(void *argument)
{
    struct sandbox *sandbox = argument;
    sandbox->result = container_remove(&sandbox->container, &sandbox->err);
}

static void removed(void *argument)
{
    struct sandbox *sandbox = argument;
    const struct warmcell_host *host = sandbox->allocator->site.host;
    sandbox->busy = false;
    host->finished(host, sandbox->destroy, sandbox->result, sandbox->err.text, NULL);
    if (sandbox->result == 0)
        forget(sandbox);
}

static void run_start(void *argument)
{
    struct sandbox *sandbox = argument;
    struct container *container = &sandbox->container;
    sandbox->result = (sandbox->bootstrap ? container_start : container_adopt)(container, &sandbox->err);
}

static void started(void *argument)
{
    struct sandbox *sandbox = argument;
    const struct warmcell_host *host = sandbox->allocator->site.host;
    sandbox->busy = false;
    sandbox->running = sandbox->result == 0 && !sandbox->destroy;
    const struct warmcell_endpoints endpoints = {
        .size = sizeof endpoints, .bootstrap = sandbox->bootstrap, .data = sandbox->container.endpoint};
    host->finished(host, sandbox->start, sandbox->result, sandbox->err.text, &endpoints);
    watch_check(sandbox);

    int32_t status = sandbox->destroy ? in_background(sandbox, run_removal, removed) : 0;
    if (status < 0)
        host->finished(host, sandbox->destroy, status, NULL, NULL);
}

static int32_t kata_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec)
{
    const struct warmcell_host *host = ((struct allocator *)self)->site.host;
    const struct warmcell_network *network = spec->network;
    if (!is_sandbox_id(spec->id) || sandbox_find(self, spec->id) || !spec->bootstrap_secret)
        return -EINVAL;
    struct prefix own;
    if (!network->namespace_path || !network->bootstrap_port || !network->guest_port || !network->addresses ||
        !network->addresses[0] || !prefix_parse(network->addresses[0], &own)) {
        host->finished(host, op, -ENOTSUP, "the policy gives the manager no way to reach a guest over TCP",
                       NULL);
        return 0;
    }

    struct sandbox *sandbox = add(self, spec->id);
    struct container *container = &sandbox->container;
    struct address_text address = address_format_host(&own.address);
    sandbox->start = op;
    sandbox->bootstrap = xformat("%s:%u", address.text, network->bootstrap_port);
    container->endpoint = xformat("%s:%u", address.text, network->guest_port);
    container->secret = xstrdup(spec->bootstrap_secret);
    container->dies_with_manager = spec->flags & WARMCELL_SANDBOX_DIES_WITH_MANAGER;
    container->layout.prefix = spec->settings->rootfs ? "" : LAYOUT_IN_IMAGE;
    container->layout.has_shim = true;
    layout_make(&container->layout, spec);
    return in_background(sandbox, run_start, started);
}

static int32_t kata_adopt(void *self, warmcell_op op, const char *id)
{
    struct sandbox *sandbox = sandbox_find(self, id);
    if (!is_sandbox_id(id) || (sandbox && (sandbox->busy || sandbox->running || sandbox->bootstrap)))
        return -EINVAL;
    if (!sandbox)
        sandbox = add(self, id);
    sandbox->start = op;
    return in_background(sandbox, run_start, started);
}

static int32_t kata_destroy(void *self, warmcell_op op, const char *id)
{
    if (!is_sandbox_id(id))
        return -EINVAL;
    struct sandbox *sandbox = sandbox_find(self, id);
    if (!sandbox)
        sandbox = add(self, id);

    const struct warmcell_host *host = sandbox->allocator->site.host;
    if (sandbox->busy && sandbox->destroy)
        host->finished(host, sandbox->destroy, -ECANCELED, "a later destroy took over", NULL);
    atomic_store(&sandbox->container.cancelled, true);
    sandbox->running = false;
    sandbox->destroy = op;
    return sandbox->busy ? 0 : in_background(sandbox, run_removal, removed);
}

struct listing {
    const struct site *site;
    warmcell_op op;
    struct strv ids;
    int result;
    struct error err;
};

static void run_listing(void *argument)
{
    struct listing *listing = argument;
    listing->result = containers_list(listing->site, &listing->ids, &listing->err);
}

static void listed(void *argument)
{
    autofree struct listing *listing = argument;
    const struct warmcell_sandbox_ids ids = {.size = sizeof ids, .ids = strv_items(&listing->ids)};
    listing->site->host->finished(listing->site->host, listing->op, listing->result, listing->err.text, &ids);
    strv_clear(&listing->ids);
}

static int32_t kata_list(void *self, warmcell_op op)
{
    struct listing *listing = xmalloc(sizeof *listing);
    *listing = (struct listing){.site = &((struct allocator *)self)->site, .op = op};
    int32_t status = connect_once(self);
    if (status == 0)
        status = listing->site->host->work(listing->site->host, run_listing, listed, listing);
    if (status < 0)
        free(listing);
    return status;
}

static void kata_phase(void *self, const char *id, uint32_t phase)
{
    const struct sandbox *sandbox = sandbox_find(self, id);
    if (sandbox && (phase == WARMCELL_PHASE_READY || phase == WARMCELL_PHASE_LEASED))
        container_remove_secret(&sandbox->container);
}

static const struct warmcell_option options[] = {
    {.name = "runtime",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "io.containerd.kata.v2",
     .help = "containerd's name for the shim, or its path; with io.containerd.runc.v2 the kernel is shared"},
    {.name = "config",
     .type = WARMCELL_OPTION_STRING,
     .help = "the shim's own config file, which for Kata picks the hypervisor; by default the shim's choice"},
    {.name = "socket",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "/run/containerd/containerd.sock",
     .help = "where containerd listens"},
    {.name = "namespace",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "warmcell",
     .help = "containerd's namespace for the containers, which must also hold the image"},
    {.name = "snapshotter",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "overlayfs",
     .help = "the one for which the image was unpacked"},
    {.name = "cgroup_parent",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "/",
     .help = "the cgroup below which the shim makes those of the sandboxes"},
    {.name = "first_id",
     .type = WARMCELL_OPTION_INTEGER,
     .default_value = "2000000000",
     .minimum = 1000,
     .maximum = 2147000000,
     .help = "with a shared kernel: the first of 65536 unused user and group ids of the host for commands"},
    {0},
};

static const struct warmcell_allocator calls = {
    .common = {.size = sizeof calls, .open = kata_open, .close = kata_close},
    .describe = kata_describe,
    .create = kata_create,
    .destroy = kata_destroy,
    .list = kata_list,
    .adopt = kata_adopt,
    .phase = kata_phase,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "kata",
    .version = WARMCELL_VERSION,
    .summary = "a virtual machine for each sandbox, by containerd and Kata Containers; it needs a policy",
    .calls = &calls.common,
    .options = options,
};
