#include "programs/guest/start.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/system_call.h"
#include "programs/guest/boot/privileges.h"
#include "programs/guest/boot/root.h"
#include "programs/guest/commands/init.h"
#include "programs/guest/server.h"

/* So that only the server holds it, and nothing that is printed by mistake goes into it. */
static int take_channel(struct error *err)
{
    closefrom(STDERR_FILENO + 1);
    autoclose int channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (channel < 0 || dup2(STDERR_FILENO, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return error_errno(err, "cannot take the channel");
    return take_fd(&channel);
}

static int start(const struct settings *settings, struct error *err)
{
    int channel = take_channel(err);
    if (channel < 0 || (settings->staging_dir && root_build(settings, err) < 0) ||
        privileges_reduce(err) < 0 || (settings->no_lgetxattr && system_call_disable(SYS_lgetxattr, err) < 0))
        return error_result(err);

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket pair");
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); /* where the shim is the first process */
    signal(SIGPIPE, SIG_IGN);
    pid_t server = fork();
    if (server < 0)
        return error_errno(err, "cannot start the server");
    close(pair[server == 0 ? 0 : 1]);
    if (server == 0)
        return server_run(settings, channel, pair[1], err);
    close(channel);
    init_run(settings, pair[0]);
    return 0;
}

void guest_start(const struct settings *settings)
{
    struct error err = {0};
    if (start(settings, &err) == 0)
        _exit(0);
    log_error("guest: %s", err.text);
    _exit(1);
}
