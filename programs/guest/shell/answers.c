#include "programs/guest/shell/answers.h"

#include <dlfcn.h>
#include <pwd.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "programs/guest/settings.h"

#define FOR_BASH __attribute__((visibility("default")))

static pid_t own_pid; /* both are 0 in a child */
static pid_t parent_pid;
static struct passwd *account;
static bool all_signals_default;
static __typeof__(fork) *next_fork;
static __typeof__(getpwuid) *next_getpwuid;
static __typeof__(sigaction) *next_sigaction;

void answers_prepare(void)
{
    static struct passwd entry;
    static char strings[1024];
    own_pid = getpid();
    parent_pid = getppid();
    getpwuid_r(COMMAND_UID, &entry, strings, sizeof strings, &account);
    next_fork = dlsym(RTLD_NEXT, "fork");
    next_getpwuid = dlsym(RTLD_NEXT, "getpwuid");
    all_signals_default = true; /* a keeper starts each command so */
}

FOR_BASH pid_t fork(void)
{
    pid_t child = next_fork();
    if (child == 0)
        own_pid = parent_pid = 0;
    return child;
}

FOR_BASH pid_t getpid(void)
{
    return own_pid ? own_pid : (pid_t)syscall(SYS_getpid);
}

FOR_BASH pid_t getppid(void)
{
    return parent_pid ? parent_pid : (pid_t)syscall(SYS_getppid);
}

/* A command has no way to another user or group, which have the same number. */
FOR_BASH uid_t getuid(void)
{
    return COMMAND_UID;
}

FOR_BASH __attribute__((alias("getuid"))) uid_t geteuid(void);
FOR_BASH __attribute__((alias("getuid"))) gid_t getgid(void);
FOR_BASH __attribute__((alias("getuid"))) gid_t getegid(void);

FOR_BASH struct passwd *getpwuid(uid_t uid)
{
    return account && uid == COMMAND_UID ? account : next_getpwuid(uid);
}

/* bash begins by setting a dozen signals to their default, to learn what they were. Its first other choice
 * comes before it reads the script, and from then on every call is real. */
FOR_BASH int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    all_signals_default = all_signals_default && action && action->sa_handler == SIG_DFL;
    if (!all_signals_default) {
        if (!next_sigaction)
            next_sigaction = dlsym(RTLD_NEXT, "sigaction");
        return next_sigaction(number, action, old);
    }
    if (old)
        *old = (struct sigaction){.sa_handler = SIG_DFL};
    return 0;
}
