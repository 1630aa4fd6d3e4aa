#include "programs/shim/lifeline.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "lib/base/tcp_socket.h"

enum {
    TIMEOUT_MS = 120000,
    PROBE_SECONDS = 10, /* between probes of a manager whose host may have vanished */
};

int lifeline_accept(struct settings *settings, struct error *err)
{
    autoclose int listener = tcp_listen_exclusively((uint16_t)settings->lifeline_port);
    if (listener < 0)
        return error_errno(err, "cannot listen for the lifeline");
    if (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, TIMEOUT_MS) <= 0)
        return error_set(err, ETIMEDOUT, "the manager did not connect to port %u in %d s",
                         (unsigned)settings->lifeline_port, TIMEOUT_MS / 1000);

    autoclose int line = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (line < 0 || setsockopt(line, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(line, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_SECONDS}, sizeof(int)) < 0 ||
        setsockopt(line, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_SECONDS}, sizeof(int)) < 0 ||
        dup2(line, STDIN_FILENO) < 0)
        return error_errno(err, "cannot take the lifeline");
    settings->lifeline = true;
    return 0;
}
