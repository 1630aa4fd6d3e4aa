#include "plugins/policies/ebpf/programs.h"

#include <bpf/libbpf.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"

#define SYSTEM_FOLDER "/sys/fs/bpf"

/* The compiled filter.bpf.c, from object.S. */
extern const char filter_object[];
extern const uint32_t filter_object_size;

static bool is_bpffs(const char *path)
{
    struct statfs info;
    return statfs(path, &info) == 0 && (uint32_t)info.f_type == BPF_FS_MAGIC;
}

static char *system_pins(const struct warmcell_host *host)
{
    return xformat(SYSTEM_FOLDER "/warmcell_%s", host->owner);
}

/* A host that has no BPF file system gets one in the policy's state folder. */
static char *own_pins(const struct warmcell_host *host)
{
    return path_join(host->state_dir, "bpf");
}

static char *make_pin_folder(const struct warmcell_host *host, struct error *err)
{
    autofree char *folder = is_bpffs(SYSTEM_FOLDER) ? system_pins(host) : own_pins(host);
    if (make_folders(folder, 0700, err) < 0)
        return NULL;
    if (is_bpffs(folder) || mount("bpf", folder, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") == 0)
        return TAKE(folder);
    error_fill_errno(err, "cannot mount a BPF file system on %s", folder);
    return NULL;
}

static void unpin(const char *folder, const char *name)
{
    autofree char *path = path_join(folder, name);
    unlink(path);
}

static int pin_program(struct bpf_object *object, const char *folder, const char *name, struct error *err)
{
    struct bpf_program *program = bpf_object__find_program_by_name(object, name);
    autofree char *path = path_join(folder, name);
    unlink(path);
    return bpf_program__pin(program, path) < 0 ? error_errno(err, "cannot pin %s", path)
                                               : bpf_program__fd(program);
}

static int load(struct programs *programs, const char *folder)
{
    programs_close(programs);
    const char *const fresh[] = {"links", "ranges", "openings"};
    for (size_t i = 0; i < ARRAY_SIZE(fresh); i++)
        unpin(folder, fresh[i]);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "warmcell", .pin_root_path = folder);
    programs->object = bpf_object__open_mem(filter_object, filter_object_size, &options);
    return programs->object ? bpf_object__load(programs->object) : -errno;
}

static int quiet(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && getenv("WARMCELL_BPF_LOG") ? vfprintf(stderr, format, arguments) : 0;
}

int programs_load(struct programs *programs, const struct warmcell_host *host, struct error *err)
{
    libbpf_set_print(quiet);
    autofree char *folder = make_pin_folder(host, err);
    if (!folder)
        return error_result(err);
    int status = load(programs, folder);
    if (status == -EINVAL) { /* the flows may be of another version's shape */
        unpin(folder, "flows");
        status = load(programs, folder);
    }
    if (status < 0)
        return error_set(err, -status,
                         "the kernel refused the tc programs: %s; they need Linux 5.11 with BPF, and "
                         "WARMCELL_BPF_LOG=1 shows the verifier's log",
                         strerror(-status));

    struct bpf_object *object = programs->object;
    programs->links = bpf_object__find_map_fd_by_name(object, "links");
    programs->ranges = bpf_object__find_map_fd_by_name(object, "ranges");
    programs->openings = bpf_object__find_map_fd_by_name(object, "openings");
    programs->flows = bpf_object__find_map_fd_by_name(object, "flows");
    programs->refusals = bpf_object__find_map_fd_by_name(object, "refusals");
    programs->from_sandbox = pin_program(object, folder, "from_sandbox", err);
    programs->to_sandbox = programs->from_sandbox < 0 ? -1 : pin_program(object, folder, "to_sandbox", err);
    return programs->to_sandbox < 0 ? error_result(err) : 0;
}

static int attach(unsigned index, enum bpf_tc_attach_point point, int program)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)index, .attach_point = point);
    LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .flags = BPF_TC_F_REPLACE, .handle = 1,
                .priority = 1);
    int status = bpf_tc_hook_create(&hook);
    return status < 0 && status != -EEXIST ? status : bpf_tc_attach(&hook, &filter);
}

int programs_attach(const struct programs *programs, unsigned index, struct error *err)
{
    int status = attach(index, BPF_TC_INGRESS, programs->from_sandbox);
    errno = -(status < 0 ? status : attach(index, BPF_TC_EGRESS, programs->to_sandbox));
    return errno ? error_errno(err, "cannot attach the tc programs (the modules sch_ingress and cls_bpf)")
                 : 0;
}

void programs_close(struct programs *programs)
{
    bpf_object__close(TAKE(programs->object));
}

int programs_unpin(const struct warmcell_host *host, struct error *err)
{
    autofree char *system = system_pins(host);
    autofree char *own = own_pins(host);
    if (is_bpffs(own) && umount2(own, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
        return error_errno(err, "cannot unmount %s", own);
    return remove_tree(own, err) < 0 ? error_result(err) : remove_tree(system, err);
}
