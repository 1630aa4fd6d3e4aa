#include "programs/sim/child.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void *shared_new(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        abort(); /* as for any other allocation */
    return memory;
}

void shared_free(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

int child_start(struct child *child, void (*body)(void *argument), void *argument, struct error *err)
{
    pid_t parent = getpid();
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, no child's status could be read */
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
            dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
            _exit(EXIT_FAILURE);
        signal(SIGPIPE, SIG_IGN); /* as in a manager */
        body(argument);
        exit(EXIT_SUCCESS);
    }

    *child = (struct child){pid, pidfd_open(pid, 0)};
    if (child->fd >= 0)
        return 0;
    error_fill_errno(err, "cannot watch a process");
    child_kill(child);
    return error_result(err);
}

char *child_finish(struct child *child)
{
    int status = 0;
    while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close_at(&child->fd);
    child->pid = 0;
    if (WIFSIGNALED(status))
        return xformat("%s (%s)",
                       WTERMSIG(status) == SIGKILL ? "was killed, perhaps for want of memory" : "crashed",
                       strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) ? xformat("exited with status %d", WEXITSTATUS(status)) : NULL;
}

void child_kill(struct child *child)
{
    if (!child->pid)
        return;
    kill(child->pid, SIGKILL);
    free(child_finish(child));
}
