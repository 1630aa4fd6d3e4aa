#include "core/plugin/spawn.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/pidfd.h>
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

/* Only async-signal-safe calls. */
__attribute__((noreturn, noinline)) static void become(const struct warmcell_spawn *request,
                                                       struct outcome *outcome)
{
    static const char *const no_variables[] = {NULL};
    /* First, so that it does not hold a killed manager's ports while it waits for the CPU in an idle cgroup.
     */
    if (arrange_descriptors(request) < 0)
        give_up(outcome, "pass descriptors to", request->argv[0]);
    for (const char *const *file = request->cgroups; file && *file; file++) {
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

/* posix_spawn() cannot join a cgroup, and fork() would stall the loop while it copied our page tables. */
static pid_t start(const struct warmcell_spawn *request, struct outcome *outcome)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        become(request, outcome); /* NOLINT(clang-analyzer-unix.Vfork) */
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
