#include "programs/guest/boot/container.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "programs/guest/boot/etc.h"
#include "programs/guest/boot/seed.h"

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE 0 /* every call fails, so the sandbox does not start */
#endif
#define FIRST_X32_CALL 0x40000000

int container_install(const char *path, struct error *err)
{
    autofree char *self = read_link(AT_FDCWD, "/proc/self/exe");
    autofree char *own_folder = path_parent(self ? self : "/");
    autofree char *shim = path_join(own_folder, SHIM_PROGRAM);
    autofree char *folder = path_parent(path);
    if (chmod(folder, 0700) < 0 || copy_file(shim, path) < 0 || chmod(path, 0500) < 0)
        return error_errno(err, "cannot copy %s to %s", shim, path);
    return 0;
}

static int prepare_root(const struct settings *settings, const char *folder, const char *target,
                        struct error *err)
{
    if (seed_file_root(folder, target, err) < 0)
        return error_result(err);
    for (const char *const *root = strv_items(&settings->file_roots); *root; root++) {
        autofree char *inner =
            path_is_within(*root, target) ? xformat("%s%s", folder, *root + strlen(target)) : NULL;
        if (inner && make_user_folders(inner, err) < 0)
            return error_result(err);
    }
    return 0;
}

int container_prepare(const struct settings *settings, struct error *err)
{
    for (size_t i = 0; i < settings->bind_sources.count; i++)
        if (prepare_root(settings, settings->bind_sources.items[i], settings->bind_targets.items[i], err) < 0)
            return error_wrap(err, "cannot place %s", settings->bind_targets.items[i]);
    if (chmod(settings->prepared_etc, 0755) < 0)
        return error_errno(err, "cannot prepare %s", settings->prepared_etc);
    if (seed_copy("/etc", settings->prepared_etc, true, err) < 0)
        return error_result(err);
    return etc_generate(settings->prepared_etc, settings, err);
}

/* What the runtime has added says nothing about the image, and the user is not the one that it expected. */
static void take_variables(struct settings *settings)
{
    static const char *const left_out[] = {"KUBERNETES_SERVICE_", "KUBERNETES_PORT",
                                           "HOSTNAME=", "USER=", "LOGNAME="};
    struct strv all = {0};
    for (char **pair = environ; *pair; pair++) {
        bool wanted = text_is_pair(*pair);
        for (size_t i = 0; i < ARRAY_SIZE(left_out); i++)
            wanted = wanted && !text_after(*pair, left_out[i]);
        if (wanted)
            strv_set_pair(&all, *pair);
    }
    for (size_t i = 0; i < settings->env.count; i++)
        strv_set_pair(&all, settings->env.items[i]);
    strv_clear(&settings->env);
    settings->env = all;
    clearenv(); /* an image must not steer the guest's own libraries */
}

/* In a user namespace a command would have capabilities. The pod's seccomp profile forbids one too, but
 * gVisor and Kata ignore that by default. clone3() hides its flags, and libc does without it. */
static int shut_out_user_namespaces(struct error *err)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 0, 9),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_X32_CALL, 7, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 6, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_NEWUSER, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_SIZE(steps), steps}, 0, 0) < 0)
        return error_errno(err, "cannot shut out user namespaces");
    return 0;
}

static void end(int number)
{
    _exit(128 + number);
}

int container_enter(struct settings *settings, struct error *err)
{
    take_variables(settings);
    signal(SIGTERM, end); /* a first process gets only the signals that it handles */
    return shut_out_user_namespaces(err);
}
