#include "core/plugin/spawn.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 16
};

/* The child shares our memory until it runs its program, and reports here. */
struct outcome {
    const char *volatile action;
    const char *volatile object;
    volatile int code;
    volatile pid_t successor; /* the process that runs the program, when that is not the child itself */
};

__attribute__((noreturn)) static void give_up(struct outcome *outcome, const char *action, const char *object)
{
    outcome->code = errno;
    outcome->action = action;
    outcome->object = object;
    _exit(127);
}

/* In two steps, so that no descriptor is overwritten before it is moved. */
static int arrange_descriptors(const struct warmcell_spawn *request)
{
    int count = MAX(3, (int)request->descriptor_count);
    int parked[MAX_DESCRIPTORS];
    for (int i = 0; i < count; i++) {
        int fd = i < (int)request->descriptor_count ? request->descriptors[i] : -1;
        parked[i] = fcntl(fd >= 0 ? fd : open("/dev/null", O_RDWR | O_CLOEXEC), F_DUPFD_CLOEXEC, count);
    }
    for (int i = 0; i < count; i++)
        if (parked[i] < 0 || dup2(parked[i], i) < 0)
            return -1;
    closefrom(count);
    return 0;
}

/* Only async-signal-safe calls from here to start(). `joined` is a cgroup file that it is in already, or
 * NULL. AddressSanitizer would leave its marks for this frame on the shared stack, and clears them only after
 * vfork().
 */
__attribute__((noreturn, noinline, no_sanitize("address"))) static void
become(const struct warmcell_spawn *request, const char *joined, struct outcome *outcome)
{
    static const char *const no_variables[] = {NULL};
    for (const char *const *file = request->cgroups; file && *file; file++) {
        if (*file == joined)
            continue;
        int fd = open(*file, O_WRONLY | O_CLOEXEC);
        if (fd < 0 || write(fd, "0", 1) < 0)
            give_up(outcome, "join", *file);
    }
    const char *directory = request->directory ? request->directory : "/";
    if (setsid() < 0 || chdir(directory) < 0)
        give_up(outcome, "enter", directory);

    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    execve(request->argv[0], (char *const *)request->argv,
           (char *const *)(request->env ? request->env : no_variables));
    give_up(outcome, "run", request->argv[0]);
}

/* vfork(), but the new process is our sibling and begins in the v2 cgroup `folder`. Returns a negative errno
 * on failure. libc has no clone3(), and syscall() would not do: the new process shares our stack, and so must
 * not return from a call that we return from too. */
__attribute__((always_inline)) static inline long vfork_sibling_into(int folder)
{
#ifdef __x86_64__
    struct clone_args arguments = {.flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT | CLONE_INTO_CGROUP,
                                   .cgroup = (uint64_t)folder};
    long result = SYS_clone3;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(&arguments), "S"(sizeof arguments)
                     : "rcx", "r11", "memory");
    return result;
#else
    (void)folder;
    return -ENOSYS;
#endif
}

/* Finds the first cgroup.procs in the request, and copies the path of its folder. */
static const char *find_procs_file(const struct warmcell_spawn *request, char folder[PATH_MAX])
{
    for (const char *const *file = request->cgroups; file && *file; file++) {
        const char *name = strrchr(*file, '/');
        if (name && strcmp(name, "/cgroup.procs") == 0 && name - *file < PATH_MAX) {
            *(char *)mempcpy(folder, *file, (size_t)(name - *file)) = '\0';
            return *file;
        }
    }
    return NULL;
}

/* The child drops our descriptors before anything enters a cgroup, so that no process holds a killed
 * manager's ports while it waits for the CPU in an idle one.
 *
 * Moving a process on v2 takes a lock that costs milliseconds, and being born there does not. So the child
 * has a successor born there. Where that is refused, as by a container's seccomp filter, it moves after all.
 */
__attribute__((noreturn, noinline)) static void run_child(const struct warmcell_spawn *request,
                                                          struct outcome *outcome)
{
    if (arrange_descriptors(request) < 0)
        give_up(outcome, "pass descriptors to", request->argv[0]);
    char path[PATH_MAX];
    const char *file = find_procs_file(request, path);
    int folder = file ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    long successor = folder < 0 ? -1 : vfork_sibling_into(folder);
    if (successor <= 0)
        become(request, successor == 0 ? file : NULL, outcome);
    outcome->successor = (pid_t)successor;
    _exit(0);
}

/* posix_spawn() cannot join a cgroup, and fork() would stall the loop while it copied our page tables. */
static pid_t start(const struct warmcell_spawn *request, struct outcome *outcome)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        run_child(request, outcome); /* NOLINT(clang-analyzer-unix.Vfork) */
    if (outcome->successor) {
        waitpid(child, NULL, 0);
        child = outcome->successor;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return child;
}

int spawn_child(const struct warmcell_spawn *request, int32_t *pid, struct error *err)
{
    if (!request->argv || !request->argv[0] || request->descriptor_count > MAX_DESCRIPTORS)
        return error_set(err, EINVAL, "a child needs an argv, and takes at most %d descriptors",
                         MAX_DESCRIPTORS);

    struct outcome outcome = {0};
    pid_t child = start(request, &outcome);
    if (child < 0)
        return error_errno(err, "cannot start %s", request->argv[0]);

    int pidfd = outcome.action ? -1 : pidfd_open(child, 0);
    if (pidfd >= 0) {
        if (pid)
            *pid = child;
        return pidfd;
    }
    if (outcome.action) {
        errno = outcome.code;
        error_fill_errno(err, "cannot %s %s", outcome.action, outcome.object);
    } else {
        error_fill_errno(err, "cannot watch %s", request->argv[0]);
        kill(child, SIGKILL);
    }
    waitpid(child, NULL, 0);
    return error_result(err);
}
