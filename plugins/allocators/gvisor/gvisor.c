/* Each sandbox is a gVisor kernel of its own: `runsc run` on an OCI bundle. */
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/local/local.h"
#include "lib/oci/bundle.h"
#include "lib/plugin/child.h"
#include "lib/plugin/report.h"
#include "plugins/allocators/gvisor/start.h"

/* Older builds cannot run Debian 12's `ls`, and ignore PR_SET_CHILD_SUBREAPER. */
#define OLDEST_RELEASE "20240729"
#define HOW_TO_INSTALL \
    "on Debian 12, install it with `apt-get install -t bookworm-backports runsc` (tools/setup does that); " \
    "elsewhere see https://gvisor.dev/docs/user_guide/install/"

struct gvisor {
    struct runtime runtime;
    char *runsc;
    const char *platform;
    bool directfs;
    bool is_from_2024; /* as the release in Debian 12 and 13 is */
};

/* Moves the layout's sources to `surroundings`, and leaves their read-only mounts in their place. */
static void make_sources_read_only(struct layout *layout, struct surroundings *surroundings)
{
    for (size_t i = 0; i < layout->sources.count; i++) {
        autofree char *source = layout->sources.items[i];
        strv_add(&surroundings->read_only, source);
        layout->sources.items[i] = surroundings_mount_point(surroundings, i);
    }
}

static void make_argv(const struct gvisor *gvisor, const struct launch *launch, struct strv *argv)
{
    STRV_ADD(argv, gvisor->runsc,
             "--root=runsc", /* relative: when its socket's path is too long, runsc puts that in /run */
             launch->layout->network ? "--network=sandbox"
                                     : "--network=none", /* both are gVisor's own stack */
             "--ignore-cgroups",                         /* it starts inside ours */
             "--overlay2=none",                          /* the root is read-only */
             "--file-access-mounts=exclusive");          /* else each look-up asks the host again */
    strv_addf(argv, "--platform=%s", gvisor->platform);
    strv_addf(argv, "--directfs=%s", gvisor->directfs ? "true" : "false");
    /* Without directfs, gVisor's kernel runs as user 65534, whom a namespace with one id lacks. */
    if (!gvisor->directfs && geteuid() != 0)
        strv_add(argv, "--rootless");
    STRV_ADD(argv, "run", "--bundle", launch->folder, "--pid-file", LOCAL_PID_FILE, launch->id);
}

static int launch(const struct runtime *runtime, struct launch *launch, struct error *err)
{
    const struct gvisor *gvisor = CONTAINER_OF(runtime, struct gvisor, runtime);
    /* namespace_enter() has made the check for which runsc would look at the core settings. */
    struct surroundings surroundings = {.folder = launch->folder,
                                        .hides_core_settings =
                                            gvisor->is_from_2024 && launch->layout->network,
                                        .hides_attributes = gvisor->is_from_2024};
    STRV_ADD(&launch->layout->argv, "--bind", "/sys", "/sys"); /* gVisor's own, not the host's */
    if (gvisor->directfs)
        make_sources_read_only(launch->layout, &surroundings);

    /* runsc inherits this. gVisor's kernel and its processes wake each other at every system call, and when
     * each wake-up preempts the waker, systrap's spinning can cost milliseconds (docs/performance.md). */
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});

    autostrv struct strv argv = {0};
    make_argv(gvisor, launch, &argv);
    int result = bundle_write(launch->folder, launch->layout, err);
    if (result == 0)
        result = start_runsc(launch, &surroundings, strv_items(&argv), err);
    strv_clear(&surroundings.read_only);
    return result;
}

/* "runsc version 0.0~20240729.0" from Debian, "runsc version release-20240729.0" from upstream. */
static const char *release_date(const char *version)
{
    for (const char *at = version; (at = strstr(at, "20")); at++)
        if (strspn(at, "0123456789") >= strlen(OLDEST_RELEASE))
            return at;
    return NULL;
}

static int find_runsc(struct gvisor *gvisor, const struct warmcell_host *host, struct error *err)
{
    const char *name = host->option_string(host, "runsc");
    gvisor->runsc = path_find_program(name);
    if (!gvisor->runsc)
        return error_set(err, ENOENT, "gVisor's %s was not found; " HOW_TO_INSTALL, name);

    autofree char *version = child_output(host, (const char *const[]){gvisor->runsc, "--version", NULL}, err);
    if (!version)
        return error_set(err, err->code, "%s; " HOW_TO_INSTALL, err->text);
    version[strcspn(version, "\n")] = '\0';
    const char *date = release_date(version);
    if (!date || strncmp(date, OLDEST_RELEASE, strlen(OLDEST_RELEASE)) < 0)
        return error_set(err, ENOTSUP,
                         "%s is %s (%.100s), and warmcell needs release " OLDEST_RELEASE
                         " or later; " HOW_TO_INSTALL,
                         gvisor->runsc, date ? "too old" : "of no known release", version);
    gvisor->is_from_2024 = text_after(date, "2024");
    gvisor->runtime.description = xformat("%s, platform %s", version, gvisor->platform);
    return 0;
}

static void gvisor_free(struct runtime *runtime)
{
    struct gvisor *gvisor = CONTAINER_OF(runtime, struct gvisor, runtime);
    free(runtime->description);
    free(gvisor->runsc);
    free(gvisor);
}

static int32_t gvisor_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    struct gvisor *gvisor = xcalloc(1, sizeof *gvisor);
    gvisor->platform = host->option_string(host, "platform");
    gvisor->directfs = host->option_integer(host, "directfs");
    gvisor->runtime = (struct runtime){
        .isolation = WARMCELL_ISOLATION_USER_KERNEL,
        .memory_overhead = 64 * MIB,
        .longest_fill = 2 * GIB,
        .host_tasks_per_process = 8,
        .sleeps = true,
        .sleeps_unclaimed = host->option_integer(host, "pause_ready"),
        .launch = launch,
        .free = gvisor_free,
    };

    struct error err;
    if (find_runsc(gvisor, host, &err) == 0)
        return local_open(host, &gvisor->runtime, self, failure);
    gvisor_free(&gvisor->runtime);
    return report_failure(failure, &err);
}

static const char *const platforms[] = {"systrap", "ptrace", "kvm", NULL};

static const struct warmcell_option options[] = {
    {.name = "platform",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "systrap",
     .choices = platforms,
     .help = "how gVisor catches system calls; kvm needs /dev/kvm and suits bare metal"},
    {.name = "runsc",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "runsc",
     .help = "the program: a name on PATH, or a path"},
    {.name = "pause_ready",
     .type = WARMCELL_OPTION_BOOL,
     .default_value = "true",
     .help = "let ready sandboxes sleep, as idle leased ones do, since gVisor uses CPU even when it is idle"},
    {.name = "directfs",
     .type = WARMCELL_OPTION_BOOL,
     .default_value = "true",
     .help = "gVisor's kernel opens the host's files itself, which is faster than asking its file server; "
             "it needs Linux 5.12"},
    LOCAL_OPTIONS,
    {0},
};

static const struct warmcell_allocator calls = {LOCAL_ALLOCATOR_CALLS(gvisor_open)};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "gvisor",
    .version = WARMCELL_VERSION,
    .summary = "a gVisor kernel for each sandbox; commands never call the host's kernel",
    .calls = &calls.common,
    .options = options,
};
