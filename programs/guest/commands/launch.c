#include "programs/guest/commands/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "programs/guest/boot/privileges.h"

struct launch {
    const struct settings *settings;
    const int *descriptors;
    uint32_t flags;
    const char *directory;
    const char *fallback;
    const char *program;
    char **argv;
    char **env;
    /* The child shares our memory until it runs its program, and reports here. */
    volatile enum verdict_kind failure;
    volatile int code;
};

__attribute__((noreturn)) static void give_up(struct launch *launch, enum verdict_kind kind)
{
    launch->code = errno;
    launch->failure = kind;
    _exit(125);
}

static int arrange_descriptors(const int *descriptors)
{
    for (int i = JOB_STDIN; i < JOB_DESCRIPTORS && descriptors[i] >= 0; i++) {
        /* A keeper's own descriptors are 0 to 4, so none of these is in the way of another. */
        if (dup2(descriptors[i], i - JOB_STDIN) < 0)
            return -1;
    }
    return 0;
}

static int ask_to_die_first(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, "1000", 4) < 0 ? -1 : 0;
}

static const char *search_path(char **env)
{
    for (; *env; env++)
        if (text_after(*env, "PATH="))
            return *env + strlen("PATH=");
    return "";
}

/* execvp() would search our own PATH, and give a file with no #! line to a shell. Returns an errno. */
static int run_program(const struct launch *launch)
{
    const char *program = launch->program;
    if (strchr(program, '/') || !*program) {
        execve(program, launch->argv, launch->env);
        return errno;
    }

    int best = ENOENT;
    for (const char *folder = search_path(launch->env);; folder++) {
        char path[PATH_MAX];
        size_t length = strcspn(folder, ":");
        if (length + strlen(program) + 2 <= sizeof path) {
            char *end = mempcpy(path, folder, length);
            stpcpy(length ? stpcpy(end, "/") : end, program);
            execve(path, launch->argv, launch->env);
            if (errno != ENOENT && errno != ENOTDIR && errno != EACCES)
                return errno;
            /* A folder that cannot be searched does not mean that the program is there. */
            if (errno == EACCES && access(path, F_OK) == 0)
                best = EACCES;
        }
        folder += length;
        if (!*folder)
            return best;
    }
}

__attribute__((noreturn, noinline)) static void become_command(struct launch *launch)
{
    const struct settings *settings = launch->settings;
    const struct rlimit processes = {settings->pids, settings->pids};
    sigset_t none;
    sigemptyset(&none);
    if (arrange_descriptors(launch->descriptors) < 0 || setsid() < 0 ||
        ((launch->flags & JOB_TERMINAL) && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) ||
        sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setrlimit(RLIMIT_NPROC, &processes) < 0 ||
        (settings->commands_die_first && ask_to_die_first() < 0) || privileges_become_user() < 0)
        give_up(launch, VERDICT_NOT_STARTED);
    if (chdir(launch->directory) < 0 && (!launch->fallback[0] || chdir(launch->fallback) < 0))
        give_up(launch, VERDICT_BAD_DIRECTORY);

    int code = errno = run_program(launch);
    if (code == EAGAIN)
        give_up(launch, VERDICT_NOT_STARTED);
    const char *reason =
        code == ENOENT && !strchr(launch->program, '/') ? "command not found" : strerrordesc_np(code);
    const struct iovec line[] = {{"warmcell: ", 10},
                                 {(char *)launch->program, strnlen(launch->program, 256)},
                                 {": ", 2},
                                 {(char *)reason, strlen(reason)},
                                 {"\n", 1}};
    _exit(writev(STDERR_FILENO, line, ARRAY_SIZE(line)) >= 0 && (code == ENOENT || code == ENOTDIR) ? 127
                                                                                                    : 126);
}

/* Under gVisor, vfork() saves building a second address space, which costs as much as the exec. */
static pid_t start(struct launch *launch)
{
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        become_command(launch); /* NOLINT(clang-analyzer-unix.Vfork) */
    return child;
}

static char **take_strings(char **cursor, const char *end, uint32_t count)
{
    char **list = xcalloc(count + 1, sizeof *list);
    for (uint32_t i = 0; i < count; i++) {
        list[i] = *cursor;
        *cursor += strlen(*cursor);
        *cursor += *cursor < end;
    }
    return list;
}

pid_t launch(const struct settings *settings, const struct job *job, const int *descriptors,
             struct verdict *failure)
{
    autofree char *strings = xcalloc((size_t)job->size + 1, 1);
    if (descriptors[JOB_STDERR] < 0 || pread(descriptors[JOB_STRINGS], strings, job->size, 0) != job->size) {
        failure->value = EMFILE;
        return -1;
    }
    char *cursor = strings;
    autofree char **heads = take_strings(&cursor, strings + job->size, JOB_HEADS);
    autofree char **argv = take_strings(&cursor, strings + job->size, job->argc);
    autofree char **env = take_strings(&cursor, strings + job->size, job->envc);

    struct launch launch = {.settings = settings,
                            .descriptors = descriptors,
                            .flags = job->flags,
                            .directory = heads[JOB_DIRECTORY],
                            .fallback = heads[JOB_FALLBACK],
                            .program = heads[JOB_PROGRAM],
                            .argv = argv,
                            .env = env,
                            .failure = VERDICT_ENDED};
    pid_t child = start(&launch);
    if (child > 0 && launch.failure == VERDICT_ENDED)
        return child;

    failure->kind = child < 0 ? VERDICT_NOT_STARTED : launch.failure;
    failure->value = child < 0 ? errno : launch.code;
    if (child > 0)
        waitpid(child, NULL, 0);
    return -1;
}
