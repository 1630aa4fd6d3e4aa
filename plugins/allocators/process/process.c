/* Each sandbox is a process tree in namespaces of its own, under a seccomp filter, started by bubblewrap. It
 * shares the host's kernel. (crun would take gVisor's OCI bundle, but refuses hosts with hybrid cgroups.) */
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/units.h"
#include "lib/local/local.h"
#include "lib/plugin/child.h"
#include "lib/plugin/report.h"
#include "plugins/allocators/process/filter.h"
#include "plugins/allocators/process/ids.h"

enum {
    BWRAP_TIMEOUT_MS = 30000
};

struct process {
    struct runtime runtime;
    char *bwrap;
    struct id_ranges ids;
    char *filter;
    size_t filter_size;
};

/* Descriptor 3 is the filter. On 4, bwrap names its child; on 5, it waits until we have mapped the ids. */
static void make_argv(const struct process *process, const struct launch *launch, struct strv *argv)
{
    STRV_ADD(argv, process->bwrap, "--seccomp", "3", "--info-fd", "4", "--userns-block-fd", "5");
    STRV_ADD(argv, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup");
    if (!launch->layout->network)
        strv_add(argv, "--unshare-net");
    STRV_ADD(argv, "--uid", "0", "--gid", "0", "--hostname", LAYOUT_HOSTNAME, "--as-pid-1", "--new-session",
             "--cap-drop", "ALL");
    for (const char *const *capability = layout_capabilities; *capability; capability++)
        STRV_ADD(argv, "--cap-add", *capability);

    const struct layout *layout = launch->layout;
    STRV_ADD(argv, "--proc", "/proc", "--dev", "/dev", "--dir", LAYOUT_STAGING);
    for (size_t i = 0; i < layout->sources.count; i++)
        STRV_ADD(argv, "--ro-bind", layout->sources.items[i], layout->targets.items[i]);
    strv_add(argv, "--");
    strv_extend(argv, strv_items(&layout->argv));
    /* Here the host's kernel picks whom to kill when memory runs out, and it should not be the guest. */
    strv_add(argv, "--commands-die-first");
}

/* Returns our end of bwrap's descriptors 4 and 5. */
static int start_bwrap(const struct process *process, struct launch *launch, struct error *err)
{
    autoclose int filter = memfd_create("seccomp", MFD_CLOEXEC);
    int pair[2];
    if (filter < 0 ||
        pwrite(filter, process->filter, process->filter_size, 0) != (ssize_t)process->filter_size ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot prepare the descriptors for bwrap");
    autoclose int ours = pair[0];
    autoclose int theirs = pair[1];

    autostrv struct strv argv = {0};
    make_argv(process, launch, &argv);
    const int32_t descriptors[] = {launch->stdio[0], launch->stdio[1], launch->stdio[2],
                                   filter,           theirs,           theirs};
    launch->pidfd = child_start(launch->host,
                                (struct warmcell_spawn){.argv = strv_items(&argv),
                                                        .descriptor_count = ARRAY_SIZE(descriptors),
                                                        .descriptors = descriptors,
                                                        .cgroups = launch->cgroups},
                                err);
    return launch->pidfd < 0 ? error_result(err) : take_fd(&ours);
}

static size_t read_info(void *buffer, size_t size, void *socket)
{
    return wait_readable(*(int *)socket, BWRAP_TIMEOUT_MS) ? (size_t)read(*(int *)socket, buffer, size)
                                                           : (size_t)-1;
}

static int launch(const struct runtime *runtime, struct launch *launch, struct error *err)
{
    const struct process *process = CONTAINER_OF(runtime, struct process, runtime);
    autoclose int socket = start_bwrap(process, launch, err);
    if (socket < 0)
        return socket;

    json_auto_t *info = json_load_callback(read_info, &socket, JSON_DISABLE_EOF_CHECK, NULL);
    pid_t child = (pid_t)json_integer_value(json_object_get(info, "child-pid"));
    if (child <= 0) /* bwrap has failed, and its log says why */
        return wait_readable(launch->pidfd, 1000) ? 0
                                                  : error_set(err, EPROTO, "bwrap did not name its child");

    autofree char *path = path_join(launch->folder, LOCAL_PID_FILE);
    autofree char *text = xformat("%d\n", child);
    if (replace_file(path, text, strlen(text), 0600, err) < 0 ||
        id_ranges_map(&process->ids, launch->host, child, err) < 0)
        return error_result(err);
    return send(socket, "", 1, MSG_NOSIGNAL) < 0 ? error_errno(err, "cannot let bwrap go on") : 0;
}

static int prepare(struct process *process, const struct warmcell_host *host, struct error *err)
{
    const char *name = host->option_string(host, "bwrap");
    process->bwrap = path_find_program(name);
    if (!process->bwrap)
        return error_set(err, ENOENT,
                         "bubblewrap's %s was not found; install it with `apt-get install bubblewrap`", name);
    char *version = process->runtime.description =
        child_output(host, (const char *const[]){process->bwrap, "--version", NULL}, err);
    if (!version || id_ranges_find(&process->ids, (uint32_t)host->option_integer(host, "first_id"), err) < 0)
        return error_result(err);
    version[strcspn(version, "\n")] = '\0';
    process->filter = filter_compile(&process->filter_size, err);
    return process->filter ? 0 : error_result(err);
}

static void process_free(struct runtime *runtime)
{
    struct process *process = CONTAINER_OF(runtime, struct process, runtime);
    id_ranges_clear(&process->ids);
    free(runtime->description);
    free(process->filter);
    free(process->bwrap);
    free(process);
}

static int32_t open_instance(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    struct process *process = xcalloc(1, sizeof *process);
    process->runtime = (struct runtime){.isolation = WARMCELL_ISOLATION_SHARED_KERNEL,
                                        .memory_overhead = 32 * MIB,
                                        .host_tasks_per_process = 1,
                                        .launch = launch,
                                        .free = process_free};
    struct error err;
    if (prepare(process, host, &err) == 0)
        return local_open(host, &process->runtime, self, failure);
    process_free(&process->runtime);
    return report_failure(failure, &err);
}

static const struct warmcell_option options[] = {
    {.name = "bwrap",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "bwrap",
     .help = "the program: a name on PATH, or a path"},
    {.name = "first_id",
     .type = WARMCELL_OPTION_INTEGER,
     .default_value = "2000000000",
     .minimum = 1000,
     .maximum = 4294000000,
     .help =
         "when the manager is root: the first of 65536 unused user and group ids of the host for commands"},
    LOCAL_OPTIONS,
    {0},
};

static const struct warmcell_allocator calls = {LOCAL_ALLOCATOR_CALLS(open_instance)};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "process",
    .version = WARMCELL_VERSION,
    .summary = "namespaces and seccomp; fast, but commands share the host's kernel",
    .calls = &calls.common,
    .options = options,
};
