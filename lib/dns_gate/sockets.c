#include "lib/dns_gate/sockets.h"

#include <netinet/in.h>

enum {
    BACKLOG = 32
};

/* The gate of a manager that was killed may still have the port. Only sockets of our own user can share it.
 */
static int open_one(int type, const char *link, const struct address *address, uint16_t port)
{
    static const int on = 1;
    struct sockaddr_storage name;
    autoclose int fd = socket(address->family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, link, (socklen_t)strlen(link)) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof on) < 0 || /* the link may be down */
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on) < 0 ||
        (type == SOCK_STREAM && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0) ||
        bind(fd, (struct sockaddr *)&name, endpoint_to_socket(address, port, &name)) < 0 ||
        (type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
        return -1;
    return take_fd(&fd);
}

int gate_sockets_open(struct gate_sockets *sockets, const char *link, const struct address *address,
                      uint16_t port, struct error *err)
{
    sockets->udp = open_one(SOCK_DGRAM, link, address, port);
    sockets->tcp = sockets->udp < 0 ? -1 : open_one(SOCK_STREAM, link, address, port);
    if (sockets->tcp >= 0)
        return 0;
    if (errno == EADDRINUSE)
        return error_set(err, errno, "another program has the DNS gate's port %u; set the policy's gate_port",
                         port);
    return error_errno(err, "cannot make the DNS gate's sockets on %s", link);
}

void gate_sockets_close(struct gate_sockets *sockets)
{
    close_at(&sockets->udp);
    close_at(&sockets->tcp);
}
