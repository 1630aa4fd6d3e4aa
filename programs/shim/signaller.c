#include "programs/shim/signaller.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "programs/shim/confine.h"
#include "programs/shim/stillness.h"

enum {
    SANDBOX = STDIN_FILENO,
    REQUESTS = STDOUT_FILENO,
    FIRST_LOOK_MS = 20,
    LAST_LOOK_MS = 1000,
};

static void send_signal(int number)
{
    pidfd_send_signal(SANDBOX, number, NULL, 0);
}

static bool is_asked_within(int ms)
{
    return poll(&(struct pollfd){REQUESTS, POLLIN, 0}, 1, ms) > 0;
}

/* Until the sandbox is still, or the shim asks for something else. */
static void stop(pid_t kernel)
{
    for (int ms = FIRST_LOOK_MS;; ms = MIN(2 * ms, LAST_LOOK_MS)) {
        send_signal(SIGSTOP);
        if (is_asked_within(ms) || is_still(kernel))
            return;
        send_signal(SIGCONT);
        if (is_asked_within(ms))
            return;
    }
}

static int serve(int sandbox, pid_t kernel, int requests, struct error *err)
{
    /* Its end would leave a sleeping sandbox stopped for ever. The shim's end is what ends it. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    prctl(PR_SET_NAME, "warmcell-signal", 0, 0, 0);
    if (dup2(sandbox, SANDBOX) < 0 || dup2(requests, REQUESTS) < 0)
        return error_errno(err, "cannot arrange its descriptors");
    closefrom(STDERR_FILENO + 1);
    if (confine_signaller(err) < 0)
        return error_result(err);
    for (char stopped = 0; read(REQUESTS, &stopped, 1) == 1;) {
        if (stopped)
            stop(kernel);
        else
            send_signal(SIGCONT);
    }
    return 0;
}

int signaller_start(int sandbox, pid_t kernel, struct error *err)
{
    int ends[2];
    pid_t shim = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (shim < 0)
        return error_errno(err, "cannot start its signaller");
    if (shim == 0) {
        close(sandbox);
        close(ends[0]);
        return ends[1];
    }

    int result = serve(sandbox, kernel, ends[0], err);
    if (result < 0)
        log_error("shim: %s", err->text);
    send_signal(SIGKILL);
    waitpid(shim, NULL, 0);
    _exit(result < 0);
}

void signaller_set_stopped(int signaller, bool stopped)
{
    (void)!write(signaller, &(char){stopped}, 1); /* a shim dies with its signaller */
}
