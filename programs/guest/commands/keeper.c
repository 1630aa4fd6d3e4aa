#include "programs/guest/commands/keeper.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "programs/guest/commands/descendants.h"
#include "programs/guest/commands/launch.h"

/* Collects the children that have ended. Returns whether any is still alive. */
static bool reap(pid_t command, struct verdict *verdict, bool *ended)
{
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (child == command) {
            verdict->value = status;
            *ended = true;
        }
    return child == 0;
}

/* Takes the signals that are pending. Returns whether one says to kill for memory. */
static bool drain(int signals)
{
    struct signalfd_siginfo pending[2] = {0};
    return read(signals, pending, sizeof pending) > 0 &&
           (pending[0].ssi_signo == KEEPER_OUT_OF_MEMORY || pending[1].ssi_signo == KEEPER_OUT_OF_MEMORY);
}

/* `command` is 0 when its own process has ended. */
static void kill_all(pid_t command, int signals, struct verdict *verdict)
{
    bool ended = !command;
    while (reap(command, verdict, &ended)) {
        descendants_kill(ended ? 0 : command);
        poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, 10);
        drain(signals);
    }
}

/* False when the server asks to kill. */
static bool pass_on_signal(int server, pid_t command)
{
    struct job_signal signal;
    if (recv(server, &signal, sizeof signal, MSG_DONTWAIT) != sizeof signal)
        return false;
    if (signal.to_all)
        descendants_signal(signal.number);
    else
        kill(-command, signal.number);
    return true;
}

static struct verdict watch_over(pid_t command, int server, int signals)
{
    struct verdict verdict = {.kind = VERDICT_ENDED};
    bool ended = false;
    struct pollfd watched[] = {{.fd = signals, .events = POLLIN}, {.fd = server, .events = POLLIN}};
    for (;;) {
        poll(watched, ARRAY_SIZE(watched), -1);
        if (watched[1].revents && !pass_on_signal(server, command))
            break;
        if ((verdict.out_of_memory = drain(signals)))
            break;
        verdict.reusable = !reap(command, &verdict, &ended);
        if (ended)
            return verdict;
    }

    verdict.reusable = false;
    kill_all(command, signals, &verdict);
    return verdict;
}

/* What a command has left in the background lives on. Its keeper stays with it, so that the server knows that
 * the sandbox is not idle, and which processes belong together. */
static void linger(int signals)
{
    struct verdict unused;
    while (reap(0, &unused, &(bool){false})) {
        poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, -1);
        if (drain(signals))
            kill_all(0, signals, &unused);
    }
}

static struct verdict run_job(const struct settings *settings, const struct job *job, int *descriptors,
                              int server, int signals)
{
    struct verdict verdict = {.kind = VERDICT_NOT_STARTED, .reusable = true};
    drain(signals); /* one may have been meant for the job before */
    pid_t command = launch(settings, job, descriptors, &verdict);
    for (int i = 0; i < JOB_DESCRIPTORS; i++)
        close_at(&descriptors[i]);
    return command > 0 ? watch_over(command, server, signals) : verdict;
}

void keeper_run(const struct settings *settings, int server)
{
    /* What commands inherit is set here, once, and not on each command's path. */
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    umask(022);

    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, KEEPER_OUT_OF_MEMORY);
    sigprocmask(SIG_SETMASK, &awaited, NULL);
    int signals = signalfd(-1, &awaited, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return;

    struct job job;
    int descriptors[JOB_DESCRIPTORS];
    for (ssize_t length = 0; (length = link_receive(server, &job, sizeof job, descriptors)) > 0;) {
        if (length != sizeof job)
            continue; /* a signal that came too late for the job before */
        struct verdict verdict = run_job(settings, &job, descriptors, server, signals);
        if (send(server, &verdict, sizeof verdict, MSG_NOSIGNAL) < 0 || !verdict.reusable)
            break;
    }
    linger(signals);
}
