#include "programs/shim/signaller.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "programs/shim/confine.h"

enum {
    SANDBOX = STDIN_FILENO,
    REQUESTS = STDOUT_FILENO,
};

static int serve(int sandbox, int requests, struct error *err)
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
    for (char stopped = 0; read(REQUESTS, &stopped, 1) == 1;)
        pidfd_send_signal(SANDBOX, stopped ? SIGSTOP : SIGCONT, NULL, 0);
    return 0;
}

int signaller_start(int sandbox, struct error *err)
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

    int result = serve(sandbox, ends[0], err);
    if (result < 0)
        log_error("shim: %s", err->text);
    pidfd_send_signal(SANDBOX, SIGKILL, NULL, 0);
    waitpid(shim, NULL, 0);
    _exit(result < 0);
}

void signaller_set_stopped(int signaller, bool stopped)
{
    (void)!write(signaller, &(char){stopped}, 1); /* a shim dies with its signaller */
}
