/* The first process of a sandbox. It prepares the sandbox, then splits:
 *
 *   init ── server    holds the key and serves gRPC; it has threads, and never forks
 *       └── keepers   one for each running command; they hold no secret ── commands, as another user
 */
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/system_call.h"
#include "programs/guest/boot/container.h"
#include "programs/guest/boot/lifeline.h"
#include "programs/guest/boot/privileges.h"
#include "programs/guest/boot/root.h"
#include "programs/guest/commands/init.h"
#include "programs/guest/server.h"

static int start(struct settings *settings, char **argv, struct error *err)
{
    if (settings_parse(settings, argv, err) < 0)
        return error_result(err);
    if (getuid() != 0)
        return error_set(err, EPERM, "the guest must start as user 0 of its sandbox");
    if (settings->install_path)
        return container_install(settings->install_path, err);
    if (settings->prepared_etc)
        return container_prepare(settings, err);
    if ((settings->in_container && container_enter(settings, err) < 0) ||
        (settings->lifeline_port && lifeline_accept(settings, err) < 0))
        return error_result(err);
    identity_ignore_system_config();
    struct secret secret = {0};
    if (settings->secret_path && secret_read(&secret, settings->secret_path, err) < 0)
        return error_result(err);
    if ((settings->staging_dir && root_build(settings, err) < 0) || privileges_reduce(err) < 0 ||
        (settings->no_lgetxattr && system_call_disable(SYS_lgetxattr, err) < 0))
        return error_result(err);

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket pair");
    signal(SIGPIPE, SIG_IGN);
    pid_t server = fork();
    if (server < 0)
        return error_errno(err, "cannot start the server");
    close(pair[server == 0 ? 0 : 1]);
    if (server == 0)
        return server_run(settings, &secret, pair[1], err);
    secret_wipe(&secret); /* keepers are copies of this process */
    return init_run(settings, pair[0], err);
}

int main(int argc, char **argv)
{
    static struct settings settings;
    struct error err;
    (void)argc;
    closefrom(STDERR_FILENO + 1);
    if (start(&settings, argv, &err) == 0)
        _exit(0);
    log_error("guest: %s", err.text);
    _exit(1);
}
