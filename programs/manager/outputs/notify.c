#include "programs/manager/outputs/notify.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"

/* The protocol is one datagram. A name that starts with '@' is abstract. */
static void notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    if (!path || !path[0] || strlen(path) >= sizeof name.sun_path)
        return;
    memcpy(name.sun_path, path, strlen(path));
    if (path[0] == '@')
        name.sun_path[0] = '\0';
    autoclose int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&name, length) < 0)
        log_warning("cannot notify the service manager at %s: %m", path);
}

void notify_ready(void)
{
    notify("READY=1");
}

void notify_reloading(void)
{
    autofree char *state = xformat("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now());
    notify(state);
}

void notify_stopping(void)
{
    notify("STOPPING=1");
}
