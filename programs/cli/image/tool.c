#include "programs/cli/image/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/confine.h"
#include "lib/base/path.h"
#include "lib/base/units.h"

enum {
    GO_PANIC = 2,
    NOT_STARTED = 127,
    OUTPUT_TAIL = 4096,
};

static volatile sig_atomic_t interruption;
static volatile sig_atomic_t running;

char *tool_locate(const char *name, struct error *err)
{
    char *path = path_find_program(name);
    if (!path)
        error_fill(err, ENOENT, "%s was not found; install it with `apt-get install skopeo umoci`", name);
    return path;
}

static void interrupt(int number)
{
    interruption = number;
    if (running > 0)
        kill(running, SIGKILL);
}

void tool_defer_signals(void)
{
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, 0}; *number; number++)
        if (signal(*number, interrupt) == SIG_IGN) /* as under nohup */
            signal(*number, SIG_IGN);
}

int tool_interruption(void)
{
    return interruption;
}

__attribute__((noreturn)) static void become(const char *const *argv, const char *writable, int output,
                                             pid_t parent)
{
    /* skopeo draws its progress on stdout. */
    autoclose int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(isatty(STDERR_FILENO) ? STDERR_FILENO : null, STDOUT_FILENO) < 0 ||
        dup2(null, STDIN_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        _exit(NOT_STARTED);
    umask(022); /* for the folders that a layer implies */
    setenv("TMPDIR", writable, true);
    if (confine_writes(writable) < 0 || confine_proc() < 0) {
        perror("cannot confine it to the image store, which takes Linux 5.12, and CAP_SYS_ADMIN or user "
               "namespaces");
    } else if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && !interruption) {
        execv(argv[0], (char *const *)argv);
        perror("cannot run it");
    }
    _exit(NOT_STARTED);
}

/* skopeo ends with: time="..." level=fatal msg="WORDS" */
static char *last_words(int output)
{
    char tail[OUTPUT_TAIL + 1] = "";
    ssize_t length = pread(output, tail, OUTPUT_TAIL, MAX(0, lseek(output, 0, SEEK_END) - OUTPUT_TAIL));
    while (length > 0 && tail[length - 1] == '\n')
        tail[--length] = '\0';
    const char *const mark = "level=fatal msg=\"";
    const char *from = strstr(tail, mark);
    if (!from) {
        const char *line = strrchr(tail, '\n');
        return xstrdup(line ? line + 1 : tail[0] ? tail : "it gave no reason");
    }
    char *to = tail;
    for (from += strlen(mark); *from && *from != '"'; from++) {
        from += from[0] == '\\' && (from[1] == '"' || from[1] == '\\');
        *to++ = *from;
    }
    return xstrndup(tail, (size_t)(to - tail));
}

/* umoci 0.4.7 often crashes on its way out of an error, before it has said which. */
static int explain_crash(const char *name, const char *writable, struct error *err)
{
    struct statvfs disk = {0};
    statvfs(writable, &disk);
    return error_set(err, EIO,
                     "%s crashed, as it may when a layer is damaged or there is no space left; the store has "
                     "%.0f MiB free",
                     name, (double)disk.f_bavail * (double)disk.f_frsize / MIB);
}

int tool_run(const char *const *argv, const char *writable, struct error *err)
{
    autofree char *name = path_last_name(argv[0]);
    autoclose int output = memfd_create("output", MFD_CLOEXEC);
    pid_t parent = getpid();
    signal(SIGCHLD, SIG_DFL); /* our caller may have ignored it, which would lose the status */
    pid_t child = output < 0 ? -1 : fork();
    if (child < 0)
        return error_errno(err, "cannot start %s", name);
    if (child == 0)
        become(argv, writable, output, parent);

    running = child;
    if (interruption)
        kill(child, SIGKILL);
    /* It is reaped only once the handler cannot use its pid any more. */
    siginfo_t end = {.si_status = -1};
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child, &end, WEXITED | WNOWAIT));
    running = 0;
    waitpid(child, NULL, 0);

    if (interruption)
        return error_set(err, EINTR, "it was interrupted");
    if (end.si_code != CLD_EXITED)
        return error_set(err, EIO, "%s was ended by a signal: %s", name, strsignal(end.si_status));
    if (end.si_status == 0)
        return 0;
    autofree char *words = last_words(output);
    if (end.si_status == GO_PANIC && strstr(words, ".go:"))
        return explain_crash(name, writable, err);
    if (strstr(words, "no space left on device") || strstr(words, "disk quota exceeded"))
        return error_plain(err, ENOSPC);
    return error_set(err, end.si_status == NOT_STARTED ? EIO : EINVAL, "%s: %.700s", name, words);
}
