#include "lib/base/tcp_socket.h"

#include <netinet/in.h>

#include "lib/base/memory.h"

static int listen_at(const struct sockaddr *address, socklen_t length, int reuse)
{
    autoclose int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) < 0 ||
        (address->sa_family == AF_INET6 &&
         setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) < 0) ||
        bind(fd, address, length) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

int tcp_listen(const struct sockaddr_storage *address, socklen_t length)
{
    return listen_at((const struct sockaddr *)address, length, true);
}

int tcp_listen_exclusively(uint16_t port)
{
    const struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    const struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    int fd = listen_at((const struct sockaddr *)&six, sizeof six, false);
    return fd >= 0 ? fd : listen_at((const struct sockaddr *)&four, sizeof four, false);
}
