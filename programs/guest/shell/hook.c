/* A library that is preloaded into bash, and into nothing that bash starts. It does two things that no script
 * could do unseen:
 *
 * - It holds the process just before main(), until a job comes on descriptor 3. bash then starts with that
 * job's arguments, environment, directory and stdio, so a shell that was started ahead is a fresh one.
 * - When bash exits, after any EXIT trap, it copies the exported variables into memory that the server
 * shares.
 *
 * It is linked to no libc, and uses only functions that glibc and musl both have, so that it loads in any
 * image. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "programs/guest/commands/link.h"
#include "programs/guest/shell/rehearsal.h"
#include "programs/guest/shell/report.h"

/* bash exports these for its loadable builtins. */
#define FROM_BASH extern __attribute__((weak, visibility("default")))
FROM_BASH char **export_env;
FROM_BASH char *the_current_working_directory;
FROM_BASH int parse_and_execute_level;
FROM_BASH void maybe_make_export_env(void);

enum {
    SERVER = 3,
    LIBRARY = 4,
    SCRIPT_ARGUMENT = 3
};

typedef int main_function(int argc, char **argv, char **env);

static main_function *shell_main;
static __typeof__(execve) *next_execve;
static struct report *report;
static pid_t reporter; /* not a subshell, and 0 for a job that commits nothing */
static const char *first_directory;
static char *usual_strings[2048];

static char *append(char *end, const char *text)
{
    size_t size = strlen(text) + 1;
    if (!end || size > (size_t)((char *)report + REPORT_CAPACITY - end))
        return NULL;
    memcpy(end, text, size);
    return end + size;
}

__attribute__((destructor)) static void report_environment(void)
{
    if (!reporter || getpid() != reporter)
        return;
    const char *directory = the_current_working_directory;
    char *end =
        append(report->strings, directory && strcmp(directory, first_directory) != 0 ? directory : "");
    maybe_make_export_env();
    for (char **pair = export_env; pair && *pair; pair++)
        end = append(end, *pair);
    report->value = end ? (uint32_t)(end - report->strings) : 0;
    report->state = end ? REPORT_EXITED : REPORT_TOO_LARGE;
}

/* The heads, the argv and the environment, each list ending with NULL. It is not in bash's heap, nor in the
 * shared memory, which its subshells would share too. */
static char **read_strings(const struct job *job, int fd)
{
    const uint32_t counts[] = {JOB_HEADS, job->argc, job->envc};
    size_t table = (JOB_HEADS + job->argc + job->envc + 3) * sizeof(char *);
    char **lists =
        table + job->size <= sizeof usual_strings
            ? usual_strings
            : mmap(NULL, table + job->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (lists == MAP_FAILED)
        return NULL;
    char *text = (char *)lists + table;
    if (pread(fd, text, job->size, REPORT_CAPACITY) != job->size)
        return NULL;
    char **slot = lists;
    for (size_t list = 0; list < 3; list++, slot++)
        for (uint32_t i = 0; i < counts[list]; i++, text += strlen(text) + 1)
            *slot++ = text;
    return lists;
}

static void enter_directory(char **heads)
{
    static char physical[PATH_MAX];
    first_directory = heads[JOB_DIRECTORY];
    if (chdir(first_directory) == 0) {
        /* bash keeps the name in PWD, if that is this directory's. */
        const char *logical = getenv("PWD");
        if ((!logical || strcmp(logical, first_directory) != 0) && getcwd(physical, sizeof physical))
            first_directory = physical;
    } else if (!heads[JOB_FALLBACK][0] || chdir(heads[JOB_FALLBACK]) < 0) {
        report->value = (uint32_t)errno;
        report->state = REPORT_BAD_DIRECTORY;
        _exit(125);
    }
}

/* bash runs the last command of a script in place of itself, and so would never exit. It does not when it
 * takes itself to be in a nested script. One plain command can change nothing, so that one saves the fork. */
static void keep_shell_to_the_end(const char *script)
{
    if (strpbrk(script, ";&|\n$`([{="))
        parse_and_execute_level = 1;
}

/* A file with no #! line is refused here, and bash then runs it in this process. It has been replaced all the
 * same. */
__attribute__((visibility("default"))) int execve(const char *path, char *const argv[], char *const envp[])
{
    int result = next_execve(path, argv, envp);
    if (errno == ENOEXEC)
        reporter = 0;
    return result;
}

/* The memory that the server shares, which it sends before any job. */
static int receive_memory(void)
{
    int descriptors[JOB_DESCRIPTORS];
    if (link_receive(SERVER, &(char){0}, 1, descriptors) != 1)
        _exit(125);
    report = mmap(NULL, REPORT_CAPACITY, PROT_READ | PROT_WRITE, MAP_SHARED, descriptors[0], 0);
    if (report == MAP_FAILED)
        _exit(125);
    report->state = REPORT_UNTOUCHED; /* for its page fault */
    return descriptors[0];
}

static void keep_only_stdio(const int *stdio, int memory)
{
    for (int i = 0; i < 3; i++)
        if (dup2(stdio[i], i) < 0)
            _exit(125);
    if (syscall(SYS_close_range, SERVER, INT_MAX, 0) == 0) /* gVisor refuses ~0U */
        return;
    for (int i = 0; i < 3; i++) /* before Linux 5.9 */
        close(stdio[i]);
    close(memory);
    close(SERVER);
}

static int wait_then_run(int argc, char **argv, char **env)
{
    struct job job;
    int descriptors[JOB_DESCRIPTORS];
    if (!&export_env || !&the_current_working_directory || !&parse_and_execute_level ||
        !maybe_make_export_env)
        _exit(125);
    close(LIBRARY);
    int memory = receive_memory();
    rehearse();
    *(char *volatile *)usual_strings = NULL; /* for its page fault */
    bool is_first = argv[argc - 1][0];       /* the server waits to hear whether this works */
    if ((is_first && write(SERVER, "", 1) != 1) ||
        link_receive(SERVER, &job, sizeof job, descriptors) != sizeof job)
        _exit(125);

    char **heads = read_strings(&job, memory);
    if (!heads)
        _exit(125);
    keep_only_stdio(descriptors, memory);

    argc = (int)job.argc;
    argv = heads + JOB_HEADS + 1;
    environ = env = argv + argc + 1;
    report->state = REPORT_TAKEN;
    enter_directory(heads);
    if (job.flags & JOB_COMMITS) {
        reporter = getpid();
        keep_shell_to_the_end(argv[SCRIPT_ARGUMENT]);
    }
    return shell_main(argc, argv, env);
}

typedef int start_function(main_function *main, int argc, char **argv, void *a, void *b, void *c, void *d);
/* NOLINTBEGIN(clang-diagnostic-reserved-identifier) */
__attribute__((visibility("default"))) start_function __libc_start_main;

int __libc_start_main(main_function *main, int argc, char **argv, void *a, void *b, void *c, void *d)
{
    shell_main = main;
    next_execve = dlsym(RTLD_NEXT, "execve");
    return ((start_function *)dlsym(RTLD_NEXT, "__libc_start_main"))(wait_then_run, argc, argv, a, b, c, d);
}
/* NOLINTEND(clang-diagnostic-reserved-identifier) */
