#include "programs/guest/commands/init.h"

#include <signal.h>
#include <unistd.h>

#include "programs/guest/commands/keeper.h"
#include "programs/guest/commands/link.h"

void init_run(const struct settings *settings, int server)
{
    /* For commands to inherit. Keepers put back the three that init and a container's stop need. */
    for (int number = 1; number < NSIG; number++)
        if (number != SIGPIPE && number != SIGTERM)
            signal(number, number == SIGCHLD ? SIG_IGN : SIG_DFL); /* the kernel reaps */

    for (;;) {
        char request = 0;
        int descriptors[JOB_DESCRIPTORS];
        if (link_receive(server, &request, sizeof request, descriptors) <= 0)
            return;
        autoclose int socket = descriptors[0];
        if (socket >= 0 && fork() == 0) { /* after a failure, the server sees the socket close */
            close(server);
            keeper_run(settings, socket);
            _exit(0);
        }
    }
}
