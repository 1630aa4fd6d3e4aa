/* Requests to the kernel through libmnl. Results are 0 or a negative errno. */
#pragma once

#include <libmnl/libmnl.h>

#include "lib/base/error.h"

struct request {
    _Alignas(struct nlmsghdr) char bytes[512];
};

/* It talks to the namespace that this thread is in now. NULL on failure. */
struct mnl_socket *netlink_open(int protocol, int flags, struct error *err);
/* Accepts NULL. */
void netlink_close_at(struct mnl_socket **socket);
#define autonetlink __attribute__((cleanup(netlink_close_at)))

/* Starts a message with a copy of its family's header. */
struct nlmsghdr *netlink_begin(struct request *request, uint16_t type, uint16_t flags, const void *header,
                               size_t size);
/* Sends it, and waits until it is acknowledged or its dump has ended. `each` may be NULL. */
int netlink_talk(struct mnl_socket *socket, struct nlmsghdr *message, mnl_cb_t each, void *context);
/* Shows `each` all that waits on a socket that does not block. -ENOBUFS when some of it was lost. */
int netlink_drain(struct mnl_socket *socket, void (*each)(const struct nlmsghdr *message, void *context),
                  void *context);
/* The attribute of this type, among those after a header of `offset` bytes; or NULL. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t offset, uint16_t type);
/* Of one that may be NULL. */
uint32_t netlink_u32(const struct nlattr *attribute, uint32_t fallback);
/* Room for a burst of events. */
void netlink_enlarge(struct mnl_socket *socket);
