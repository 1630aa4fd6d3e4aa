#include "lib/veth/netlink.h"

#include <string.h>

enum {
    LARGEST_DATAGRAM = 32768,
    EVENT_BUFFER = 4 << 20,
    MOST_AT_ONCE = 16384,
};

struct mnl_socket *netlink_open(int protocol, int flags, struct error *err)
{
    autonetlink struct mnl_socket *socket = mnl_socket_open2(protocol, SOCK_CLOEXEC | flags);
    if (socket && mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID) == 0)
        return TAKE(socket);
    error_fill_errno(err, "cannot open a netlink socket");
    return NULL;
}

void netlink_close_at(struct mnl_socket **socket)
{
    int code = errno;
    if (*socket)
        mnl_socket_close(TAKE(*socket));
    errno = code;
}

struct nlmsghdr *netlink_begin(struct request *request, uint16_t type, uint16_t flags, const void *header,
                               size_t size)
{
    *request = (struct request){0};
    struct nlmsghdr *message = mnl_nlmsg_put_header(request->bytes);
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    memcpy(mnl_nlmsg_put_extra_header(message, size), header, size);
    return message;
}

int netlink_talk(struct mnl_socket *socket, struct nlmsghdr *message, mnl_cb_t each, void *context)
{
    if (mnl_socket_sendto(socket, message, message->nlmsg_len) < 0)
        return -errno;
    autofree char *buffer = xmalloc(LARGEST_DATAGRAM);
    int status = MNL_CB_OK;
    while (status > MNL_CB_STOP) {
        ssize_t length = mnl_socket_recvfrom(socket, buffer, LARGEST_DATAGRAM);
        if (length < 0 && errno != EINTR)
            return -errno;
        if (length >= 0)
            status = mnl_cb_run(buffer, (size_t)length, 0, 0, each, context);
    }
    return status < 0 ? -errno : 0;
}

int netlink_drain(struct mnl_socket *socket, void (*each)(const struct nlmsghdr *message, void *context),
                  void *context)
{
    autofree char *buffer = xmalloc(LARGEST_DATAGRAM);
    int result = 0;
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        int left = (int)mnl_socket_recvfrom(socket, buffer, LARGEST_DATAGRAM);
        if (left < 0 && (errno == ENOBUFS || errno == ENOSPC))
            result = -ENOBUFS;
        else if (left < 0 && errno != EINTR)
            break;
        for (const struct nlmsghdr *message = (void *)buffer; mnl_nlmsg_ok(message, left);
             message = mnl_nlmsg_next(message, &left))
            each(message, context);
    }
    return result;
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t offset, uint16_t type)
{
    const char *end = mnl_nlmsg_get_payload_tail(message);
    for (const struct nlattr *at = mnl_nlmsg_get_payload_offset(message, offset);
         mnl_attr_ok(at, (int)(end - (const char *)at)); at = mnl_attr_next(at))
        if (mnl_attr_get_type(at) == type)
            return at;
    return NULL;
}

uint32_t netlink_u32(const struct nlattr *attribute, uint32_t fallback)
{
    return attribute && mnl_attr_validate(attribute, MNL_TYPE_U32) == 0 ? mnl_attr_get_u32(attribute)
                                                                        : fallback;
}

void netlink_enlarge(struct mnl_socket *socket)
{
    const int size = EVENT_BUFFER;
    if (setsockopt(mnl_socket_get_fd(socket), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) < 0)
        setsockopt(mnl_socket_get_fd(socket), SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
}
