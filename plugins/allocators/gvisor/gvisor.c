/* Each sandbox is a gVisor kernel of its own: `runsc run` on an OCI bundle. */
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/system_call.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/local/local.h"
#include "lib/oci/bundle.h"
#include "lib/plugin/child.h"
#include "lib/plugin/report.h"
#include "plugins/allocators/gvisor/read_only.h"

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

/* Releases up to 2024 take this file as the sign of the host's own network namespace, and refuse to run
 * there. Recent kernels have it in every namespace. namespace_enter() has made that check in runsc's place.
 */
static int hide_core_settings(struct error *err)
{
    if (access("/proc/sys/net/core/rmem_default", F_OK) < 0 ||
        mount("none", "/proc/sys/net/core", "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0)
        return 0;
    return error_errno(err, "cannot hide /proc/sys/net/core from runsc");
}

/* Releases up to 2024 call fgetxattr() on a symlink of the host's, which fails with EBADF, and `ls -l` then
 * prints an error for each. A filter inside would cost every fork a millisecond, so runsc itself gets one. */
static int hide_extended_attributes(struct error *err)
{
    if (geteuid() != 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot give up new privileges");
    return system_call_disable(SYS_fgetxattr, err);
}

static int launch(const struct runtime *runtime, struct launch *launch, struct error *err)
{
    const struct gvisor *gvisor = CONTAINER_OF(runtime, struct gvisor, runtime);
    STRV_ADD(&launch->layout->argv, "--bind", "/sys", "/sys"); /* gVisor's own, not the host's */
    if ((geteuid() == 0 && enter_own_mounts(err) < 0) ||
        (launch->layout->network && gvisor->is_from_2024 && hide_core_settings(err) < 0) ||
        (gvisor->is_from_2024 && hide_extended_attributes(err) < 0) ||
        (gvisor->directfs && make_sources_read_only(launch->layout, launch->folder, err) < 0) ||
        bundle_write(launch->folder, launch->layout, err) < 0)
        return error_result(err);

    /* runsc inherits this. gVisor's kernel and its processes wake each other at every system call, and when
     * each wake-up preempts the waker, systrap's spinning can cost milliseconds (docs/performance.md). */
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});

    autostrv struct strv argv = {0};
    STRV_ADD(&argv, gvisor->runsc,
             "--root=runsc", /* relative: when its socket's path is too long, runsc puts that in /run */
             launch->layout->network ? "--network=sandbox"
                                     : "--network=none", /* both are gVisor's own stack */
             "--ignore-cgroups",                         /* it starts inside ours */
             "--overlay2=none",                          /* the root is read-only */
             "--file-access-mounts=exclusive");          /* else each look-up asks the host again */
    strv_addf(&argv, "--platform=%s", gvisor->platform);
    strv_addf(&argv, "--directfs=%s", gvisor->directfs ? "true" : "false");
    if (geteuid() != 0)
        strv_add(&argv, "--rootless");
    STRV_ADD(&argv, "run", "--bundle", launch->folder, "--pid-file", LOCAL_PID_FILE, launch->id);

    launch->pidfd = child_start(launch->host,
                                (struct warmcell_spawn){.argv = strv_items(&argv),
                                                        .directory = launch->folder,
                                                        .descriptor_count = 3,
                                                        .descriptors = launch->stdio,
                                                        .cgroups = launch->cgroups},
                                err);
    return launch->pidfd < 0 ? error_result(err) : 0;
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
    gvisor->directfs = host->option_integer(host, "directfs") && geteuid() == 0; /* see read_only.h */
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
             "only as root"},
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
