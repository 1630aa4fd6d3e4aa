#include "plugins/allocators/kata/spec.h"

#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/units.h"
#include "lib/oci/bundle.h"
#include "lib/oci/syscalls.h"

enum {
    CPU_PERIOD_US = 100000,
    TASKS_OVERHEAD = 2048, /* the guest's threads, and a keeper for each command */
    COMMAND_IDS = 65536,
};

static const char *const masked[] = {"/proc/acpi",
                                     "/proc/asound",
                                     "/proc/interrupts",
                                     "/proc/kcore",
                                     "/proc/keys",
                                     "/proc/latency_stats",
                                     "/proc/sched_debug",
                                     "/proc/scsi",
                                     "/proc/timer_list",
                                     "/proc/timer_stats",
                                     NULL};
static const char *const read_only[] = {"/proc/bus",           "/proc/fs", "/proc/irq", "/proc/sys",
                                        "/proc/sysrq-trigger", NULL};

static void add_mount(json_t *mounts, const char *type, const char *target, const char *const *options)
{
    json_array_append_new(mounts, json_pack("{ss ss ss so}", "destination", target, "type", type, "source",
                                            type, "options", bundle_strings(options)));
}
#define MOUNT(mounts, type, target, ...) \
    add_mount(mounts, type, target, (const char *const[]){"nosuid", __VA_ARGS__, NULL})

/* The runtime fills /dev with the few devices that every container has. */
static void add_own_mounts(json_t *mounts, const struct layout *layout)
{
    autofree char *staging = xformat("%s" LAYOUT_STAGING, layout->prefix);
    MOUNT(mounts, "tmpfs", "/dev", "mode=755", "size=64k");
    MOUNT(mounts, "devpts", "/dev/pts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620");
    MOUNT(mounts, "tmpfs", "/dev/shm", "nodev", "mode=755", "size=64k"); /* the guest covers these two */
    MOUNT(mounts, "tmpfs", staging, "nodev", "mode=700", "size=64k");
}

/* runc refuses the setting on a host that does not count swap. */
static bool can_limit_swap(void)
{
    return access("/sys/fs/cgroup/memory/memory.limit_in_bytes", F_OK) < 0 ||
           access("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", F_OK) == 0;
}

/* The guest enforces `pids` and `disk` itself. Kata sizes the machine by these limits. */
static json_t *resources(const struct site *site)
{
    bool is_gvisor = site->shim.isolation == WARMCELL_ISOLATION_USER_KERNEL;
    json_int_t memory = (json_int_t)site->memory + (is_gvisor ? 64 : 32) * (json_int_t)MIB;
    return json_pack("{s{sI so*} s{sI si} s{sI} s[{sb ss}]}", "memory", "limit", memory, "swap",
                     can_limit_swap() ? json_integer(memory) : NULL, "cpu", "quota",
                     (json_int_t)(site->cpus * CPU_PERIOD_US), "period", CPU_PERIOD_US, "pids", "limit",
                     (json_int_t)site->pids * (is_gvisor ? 8 : 1) + TASKS_OVERHEAD, "devices", "allow", false,
                     "access", "rwm");
}

static json_t *seccomp_test(const struct syscall_rule *rule, unsigned i)
{
    json_int_t value = (json_int_t)rule->tests[i].value;
    if (rule->tests[i].mask == UINT64_MAX)
        return json_pack("{si ss sI}", "index", rule->tests[i].argument, "op", "SCMP_CMP_EQ", "value", value);
    return json_pack("{si ss sI sI}", "index", rule->tests[i].argument, "op", "SCMP_CMP_MASKED_EQ", "value",
                     (json_int_t)rule->tests[i].mask, "valueTwo", value);
}

static json_t *seccomp(void)
{
    autostrv struct strv names = {0};
    syscalls_allowed(&names);
    json_t *rules =
        json_pack("[{so ss}]", "names", bundle_strings(strv_items(&names)), "action", "SCMP_ACT_ALLOW");
    for (const struct syscall_rule *rule = syscall_rules; rule->name; rule++) {
        json_t *tests = json_array();
        for (unsigned i = 0; i < rule->count; i++)
            json_array_append_new(tests, seccomp_test(rule, i));
        json_array_append_new(
            rules, json_pack("{s[s] ss so}", "names", rule->name, "action", "SCMP_ACT_ALLOW", "args", tests));
    }
    return json_pack("{ss si so}", "defaultAction", "SCMP_ACT_ERRNO", "defaultErrnoRet", ENOSYS, "syscalls",
                     rules);
}

/* Commands get an id that owns nothing on the host, and their own count of processes. */
static json_t *id_map(const struct site *site)
{
    uint32_t pick = 0;
    site->host->random(site->host, &pick, sizeof pick);
    return json_pack("[{si si si} {si sI si}]", "containerID", 0, "hostID", 0, "size", 1, "containerID",
                     WARMCELL_COMMAND_UID, "hostID", (json_int_t)site->first_id + pick % COMMAND_IDS, "size",
                     1);
}

/* With the host's own kernel below, a sandbox gets all the walls of the process allocator. */
static void confine(json_t *document, const struct site *site)
{
    json_t *system = json_object_get(document, "linux");
    json_t *namespaces = json_object_get(system, "namespaces");
    json_array_append_new(namespaces, json_pack("{ss}", "type", "user"));
    json_array_append_new(namespaces, json_pack("{ss}", "type", "cgroup"));
    json_auto_t *ids = id_map(site);
    json_object_set(system, "uidMappings", ids);
    json_object_set(system, "gidMappings", ids);
    json_object_set_new(system, "seccomp", seccomp());

    /* "ro" and the like leave out the mounts below a folder. */
    const json_t *mounts = json_object_get(document, "mounts");
    json_auto_t *recursive = json_pack("[sss]", "rro", "rnosuid", "rnodev");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        if (strcmp(json_string_value(json_object_get(mount, "type")), "bind") == 0)
            json_array_extend(json_object_get(mount, "options"), recursive);
    }
}

char *spec_write(const struct site *site, struct layout *layout, const char *name, struct error *err)
{
    if (site->shim.isolation == WARMCELL_ISOLATION_USER_KERNEL)
        STRV_ADD(&layout->argv, "--bind", "/sys", "/sys"); /* gVisor's own */
    else
        strv_add(&layout->argv, "--commands-die-first");
    json_auto_t *document = bundle_document(layout);
    if (!document)
        return bundle_text(NULL, err);
    add_own_mounts(json_object_get(document, "mounts"), layout);

    autofree char *cgroup = path_join(site->cgroup_parent, name);
    json_auto_t *more =
        json_pack("{ss so so so}", "cgroupsPath", cgroup, "resources", resources(site), "maskedPaths",
                  bundle_strings(masked), "readonlyPaths", bundle_strings(read_only));
    if (json_object_update(json_object_get(document, "linux"), more) < 0)
        return bundle_text(NULL, err);
    if (site->shim.isolation == WARMCELL_ISOLATION_SHARED_KERNEL)
        confine(document, site);
    return bundle_text(document, err);
}
