#include "programs/guest/commands/init.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "programs/guest/commands/keeper.h"
#include "programs/guest/commands/link.h"

int init_run(const struct settings *settings, int server, struct error *err)
{
    /* For commands to inherit. Keepers put back the three that init and a container's stop need. */
    for (int number = 1; number < NSIG; number++)
        if (number != SIGPIPE && number != SIGTERM)
            signal(number, number == SIGCHLD ? SIG_IGN : SIG_DFL); /* the kernel reaps */
    /* Stdout is for the server's one line. */
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return error_errno(err, "cannot let go of stdout");

    struct pollfd watched[] = {{.fd = server, .events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLIN}};
    for (;;) {
        if (poll(watched, settings->lifeline ? 2 : 1, -1) < 0)
            continue;
        if (watched[1].revents)
            return 0;

        char request = 0;
        int descriptors[JOB_DESCRIPTORS];
        if (link_receive(server, &request, sizeof request, descriptors) <= 0)
            return error_set(err, ESRCH, "the server has ended");
        autoclose int socket = descriptors[0];
        if (socket >= 0 && fork() == 0) { /* after a failure, the server sees the socket close */
            close(server);
            keeper_run(settings, socket);
            _exit(0);
        }
    }
}
