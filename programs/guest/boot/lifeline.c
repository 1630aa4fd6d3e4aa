#include "programs/guest/boot/lifeline.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum {
    TIMEOUT_MS = 120000,
    PROBE_SECONDS = 10, /* between probes of a manager whose host may have vanished */
};

static int listen_on(int family, uint16_t port)
{
    const struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    const struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    autoclose int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    int bound = family == AF_INET6 ? bind(fd, (const struct sockaddr *)&six, sizeof six)
                                   : bind(fd, (const struct sockaddr *)&four, sizeof four);
    return bound < 0 || listen(fd, 1) < 0 ? -1 : take_fd(&fd);
}

int lifeline_accept(struct settings *settings, struct error *err)
{
    autoclose int listener = listen_on(AF_INET6, (uint16_t)settings->lifeline_port);
    if (listener < 0)
        listener = listen_on(AF_INET, (uint16_t)settings->lifeline_port);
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
