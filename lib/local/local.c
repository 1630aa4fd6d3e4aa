#include "lib/local/local.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/tree.h"
#include "lib/base/units.h"
#include "lib/local/cell.h"
#include "lib/local/image.h"
#include "lib/plugin/child.h"
#include "lib/plugin/report.h"

/* The guest's threads, a keeper for each of its commands, and the runtime's own. */
enum {
    HOST_TASKS_OVERHEAD = 2048
};

#define HEADROOM_PER_CPU (128 * MIB)

/* For each start and removal that is under way, since they share the CPU that is left. */
#define LONGEST_IDLE (400 * MILLISECOND)
enum {
    MOST_SHARING = 8
};

struct allocator {
    struct site site;
    char *unenforced_reason;
    void *sandboxes;
    LIST_HEAD(, sandbox) busy;
};

struct sandbox {
    struct cell cell;
    struct allocator *allocator;
    warmcell_op create;
    warmcell_op destroy;        /* the latest */
    warmcell_handle watches[2]; /* on the runtime and the shim */
    warmcell_handle timeout;    /* the timer of hurry(), while its cgroup is idle */

    /* While it is busy, a background thread owns the cell and these results. */
    bool busy;
    LIST_ENTRY(sandbox) link;
    int result;
    struct error err;
};

int32_t local_open(const struct warmcell_host *host, struct runtime *runtime, void **self,
                   struct warmcell_message *failure)
{
    struct allocator *allocator = *self = xcalloc(1, sizeof *allocator);
    struct site *site = &allocator->site;
    *site = (struct site){.host = host, .runtime = runtime, .lifeline = {-1, -1}};
    const char *parent = host->option_string(host, "cgroup_parent");
    cgroups_probe(&site->cgroups, parent);
    if (site->cgroups.warning)
        host->log(host, WARMCELL_LOG_WARNING, site->cgroups.warning);

    struct error err;
    if (parent && site->cgroups.reason)
        error_fill(&err, EINVAL, "cgroup_parent: %s", site->cgroups.reason);
    else if (pipe2(site->lifeline, O_CLOEXEC) < 0)
        error_fill_errno(&err, "cannot make a pipe");
    else
        return 0;
    local_close(allocator);
    return report_failure(failure, &err);
}

static struct sandbox *find(const struct allocator *allocator, const char *id)
{
    char *found = tree_find(&allocator->sandboxes, id, by_text);
    return found ? CONTAINER_OF(found, struct sandbox, cell.id) : NULL;
}

static struct sandbox *add(struct allocator *allocator, const char *id)
{
    struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    sandbox->allocator = allocator;
    cell_init(&sandbox->cell, &allocator->site, id);
    tree_add(&allocator->sandboxes, sandbox->cell.id, by_text);
    return sandbox;
}

static void stop_watching(struct sandbox *sandbox)
{
    const struct warmcell_host *host = sandbox->cell.site->host;
    host->cancel(host, sandbox->watches[0]);
    host->cancel(host, sandbox->watches[1]);
    host->cancel(host, sandbox->timeout);
    sandbox->watches[0] = sandbox->watches[1] = sandbox->timeout = 0;
}

static void forget(struct sandbox *sandbox)
{
    stop_watching(sandbox);
    tree_remove(&sandbox->allocator->sandboxes, sandbox->cell.id, by_text);
    cell_clear(&sandbox->cell);
    free(sandbox);
}

void local_close(void *self)
{
    struct allocator *allocator = self;
    for (const char *id = NULL; (id = tree_any(&allocator->sandboxes));)
        forget(find(allocator, id));
    free(allocator->site.shim_path);
    close_at(&allocator->site.lifeline[0]);
    close_at(&allocator->site.lifeline[1]);
    cgroups_clear(&allocator->site.cgroups);
    allocator->site.runtime->free(allocator->site.runtime);
    free(allocator->unenforced_reason);
    free(allocator);
}

/* The guest enforces `pids` and `disk` itself; the cgroup's limit on tasks is only a second wall. */
int32_t local_describe(void *self, const struct warmcell_sandbox_settings *settings,
                       struct warmcell_allocator_info *info, struct warmcell_message *failure)
{
    struct allocator *allocator = self;
    const struct cgroups *cgroups = &allocator->site.cgroups;
    struct error err;
    if (!WARMCELL_HAS(struct warmcell_sandbox_settings, settings, bare_guest_path)) {
        error_fill(&err, ENOTSUP, "this allocator needs warmcell 0.2.0 or later");
        return report_failure(failure, &err);
    }
    if (!settings->rootfs && image_check(allocator->site.host, settings->image, &err) < 0)
        return report_failure(failure, &err);

    if (cgroups->reason)
        allocator->unenforced_reason =
            xformat("%s; run as root, from a systemd login, or in a cgroup that is delegated to this user",
                    cgroups->reason);
    allocator->site.shim_path = xstrdup(settings->guest_path);
    info->flags = WARMCELL_ALLOCATOR_HOST_SHIMS;
    info->isolation = allocator->site.runtime->isolation;
    info->runtime = allocator->site.runtime->description;
    info->attachments = WARMCELL_ATTACHMENT_NONE | WARMCELL_ATTACHMENT_VETH;
    info->unenforced = (cgroups->parents[CONTROLLER_MEMORY] ? 0 : WARMCELL_LIMIT_MEMORY) |
                       (cgroups->parents[CONTROLLER_CPU] ? 0 : WARMCELL_LIMIT_CPUS);
    info->unenforced_reason = allocator->unenforced_reason;
    /* A start is all CPU, so more at once only makes each one later. */
    info->max_starting = (uint32_t)MAX(8, 2 * sysconf(_SC_NPROCESSORS_ONLN));
    return 0;
}

/* On a host with no CPU to spare, an idle cgroup would never get to run. */
static void hurry(void *argument)
{
    struct sandbox *sandbox = argument;
    const struct site *site = sandbox->cell.site;
    struct error err;
    site->host->cancel(site->host, sandbox->timeout);
    sandbox->timeout = 0;
    if (cell_hurry(&sandbox->cell, &err) < 0)
        site->host->log(site->host, WARMCELL_LOG_WARNING, err.text);
}

static void hurry_all(const struct allocator *allocator)
{
    struct sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &allocator->busy, link)
        if (sandbox->timeout)
            hurry(sandbox);
}

static int count_busy(const struct allocator *allocator)
{
    int count = 0;
    for (const struct sandbox *at = LIST_FIRST(&allocator->busy); at && count < MOST_SHARING;
         at = LIST_NEXT(at, link))
        count++;
    return count;
}

static int32_t in_background(struct sandbox *sandbox, void (*body)(void *), void (*done)(void *))
{
    const struct warmcell_host *host = sandbox->cell.site->host;
    int32_t status = host->work(host, body, done, sandbox);
    if (status < 0)
        return status;
    sandbox->busy = true;
    LIST_INSERT_HEAD(&sandbox->allocator->busy, sandbox, link);
    if (!sandbox->cell.awaited)
        sandbox->timeout = host->timer(host, LONGEST_IDLE * count_busy(sandbox->allocator), hurry, sandbox);
    return 0;
}

static void back_on_loop(struct sandbox *sandbox)
{
    sandbox->busy = false;
    LIST_REMOVE(sandbox, link);
    stop_watching(sandbox);
}

static void remove_cell(void *argument)
{
    struct sandbox *sandbox = argument;
    sandbox->result = cell_remove(&sandbox->cell, &sandbox->err);
    if (sandbox->result == 0)
        image_release(sandbox->cell.site->host, sandbox->cell.id);
}

static void cell_removed(void *argument)
{
    struct sandbox *sandbox = argument;
    const struct warmcell_host *host = sandbox->cell.site->host;
    back_on_loop(sandbox);
    host->finished(host, sandbox->destroy, sandbox->result, sandbox->err.text, NULL);
    if (sandbox->result == 0)
        forget(sandbox);
}

/* One removal alone is too short to hold up a command. */
static int32_t begin_removal(struct sandbox *sandbox)
{
    sandbox->cell.awaited = LIST_EMPTY(&sandbox->allocator->busy);
    return in_background(sandbox, remove_cell, cell_removed);
}

static void runtime_ended(void *argument, uint32_t events)
{
    (void)events;
    struct sandbox *sandbox = argument;
    const struct warmcell_host *host = sandbox->cell.site->host;
    stop_watching(sandbox);
    uint32_t reason = 0;
    autofree char *cause = cell_cause_of_death(&sandbox->cell, &reason);
    host->lost(host, sandbox->cell.id, reason, cause);
}

static int watch_runtime(struct sandbox *sandbox)
{
    const struct warmcell_host *host = sandbox->cell.site->host;
    const int pidfds[] = {sandbox->cell.runtime, sandbox->cell.shim};
    for (size_t i = 0; i < ARRAY_SIZE(pidfds); i++)
        if (pidfds[i] >= 0 &&
            !(sandbox->watches[i] = host->watch(host, pidfds[i], WARMCELL_READABLE, runtime_ended, sandbox)))
            return error_set(&sandbox->err, EIO, "cannot watch the runtime");
    return 0;
}

static void start_cell(void *argument)
{
    struct sandbox *sandbox = argument;
    struct cell *cell = &sandbox->cell;
    sandbox->result = image_acquire(&cell->layout, cell->id, cell->folder, &sandbox->err);
    if (sandbox->result == 0)
        sandbox->result = cell_start(cell, &sandbox->err);
}

static void cell_started(void *argument)
{
    struct sandbox *sandbox = argument;
    struct cell *cell = &sandbox->cell;
    const struct warmcell_host *host = cell->site->host;
    back_on_loop(sandbox);
    close_at(&cell->cancel);
    close_at(&cell->public_listener);
    layout_clear(&cell->layout);
    if (sandbox->result == 0 && !sandbox->destroy)
        sandbox->result = watch_runtime(sandbox);

    autofree char *bootstrap = xformat("unix:%s", cell->bootstrap_socket);
    autofree char *data = xformat("unix:%s", cell->data_socket);
    const struct warmcell_endpoints endpoints = {
        .size = sizeof endpoints, .bootstrap = bootstrap, .data = data};
    host->finished(host, sandbox->create, sandbox->result, sandbox->err.text, &endpoints);

    int32_t status = sandbox->destroy ? begin_removal(sandbox) : 0;
    if (status < 0)
        host->finished(host, sandbox->destroy, status, NULL, NULL);
}

/* Between the shim's threshold and the kernel's limit: what commands can take before one has been ended. A
 * system call that cannot be interrupted gets room to finish, but only in proportion to the sandbox. */
static uint64_t headroom(const struct runtime *runtime, uint64_t threshold, double cpus)
{
    return MAX((uint64_t)(MAX(cpus, 2) * HEADROOM_PER_CPU), MIN(threshold / 2, runtime->longest_fill));
}

int32_t local_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec)
{
    struct allocator *allocator = self;
    const struct runtime *runtime = allocator->site.runtime;
    const struct warmcell_sandbox_settings *settings = spec->settings;
    const struct warmcell_network *network = spec->network;
    bool has_veth = network->attachment == WARMCELL_ATTACHMENT_VETH && network->namespace_path;
    if (!is_sandbox_id(spec->id) || find(allocator, spec->id) ||
        (network->attachment != WARMCELL_ATTACHMENT_NONE && !has_veth))
        return -EINVAL;

    struct sandbox *sandbox = add(allocator, spec->id);
    struct cell *cell = &sandbox->cell;
    sandbox->create = op;
    layout_make(&cell->layout, spec);
    cell->dies_with_manager = spec->flags & WARMCELL_SANDBOX_DIES_WITH_MANAGER;
    cell->awaited = spec->flags & WARMCELL_SANDBOX_AWAITED;
    /* Files live in memory, so the cgroup holds the disk too. */
    cell->memory_threshold = settings->memory + settings->disk + runtime->memory_overhead;
    cell->memory_setting = settings->memory;
    cell->limits = (struct cgroup_limits){
        .memory = cell->memory_threshold + headroom(runtime, cell->memory_threshold, settings->cpus),
        .cpus = settings->cpus,
        .pids = (uint64_t)settings->pids * runtime->host_tasks_per_process + HOST_TASKS_OVERHEAD};
    cell->cancel = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cell->cancel < 0 ||
        (network->public_listener &&
         (cell->public_listener = fcntl(network->public_listener, F_DUPFD_CLOEXEC, 0)) < 0))
        return -errno;
    if (cell->awaited) /* a claim takes whichever is ready first */
        hurry_all(allocator);
    return in_background(sandbox, start_cell, cell_started);
}

int32_t local_destroy(void *self, warmcell_op op, const char *id)
{
    if (!is_sandbox_id(id))
        return -EINVAL;
    struct sandbox *sandbox = find(self, id);
    if (!sandbox)
        sandbox = add(self, id);

    const struct warmcell_host *host = sandbox->cell.site->host;
    if (sandbox->busy && sandbox->destroy)
        host->finished(host, sandbox->destroy, -ECANCELED, "a later destroy took over", NULL);
    else if (sandbox->busy)
        eventfd_write(sandbox->cell.cancel, 1);
    sandbox->destroy = op;
    if (!sandbox->busy)
        stop_watching(sandbox);
    return sandbox->busy ? 0 : begin_removal(sandbox);
}

int32_t local_list(void *self, warmcell_op op)
{
    const struct warmcell_host *host = ((struct allocator *)self)->site.host;
    autostrv struct strv names = {0};
    autostrv struct strv ids = {0};
    if (list_folder(AT_FDCWD, host->state_dir, &names) < 0)
        return -errno;
    for (size_t i = 0; i < names.count; i++)
        if (is_sandbox_id(names.items[i]))
            strv_add(&ids, names.items[i]);
    host->finished(
        host, op, 0, NULL,
        &(struct warmcell_sandbox_ids){.size = sizeof(struct warmcell_sandbox_ids), .ids = strv_items(&ids)});
    return 0;
}

int32_t local_adopt(void *self, warmcell_op op, const char *id)
{
    if (!is_sandbox_id(id) || find(self, id))
        return -EINVAL;
    struct sandbox *sandbox = add(self, id);
    const struct warmcell_host *host = sandbox->cell.site->host;
    int result = cell_adopt(&sandbox->cell, &sandbox->err);
    if (result == 0)
        result = watch_runtime(sandbox);
    autofree char *data = xformat("unix:%s", sandbox->cell.data_socket);
    const struct warmcell_endpoints endpoints = {.size = sizeof endpoints, .data = data};
    host->finished(host, op, result, sandbox->err.text, &endpoints);
    if (result < 0)
        forget(sandbox);
    return 0;
}

void local_phase(void *self, const char *id, uint32_t phase)
{
    struct sandbox *sandbox = find(self, id);
    if (sandbox && phase == WARMCELL_PHASE_LEASED) /* the shim has closed it, and can remove no file */
        unlink(sandbox->cell.bootstrap_socket);
}
