/* The gate's sockets for one sandbox. They are bound to its link, so the kernel says who is asking, and a
 * sandbox that floods them fills nobody else's queue. */
#pragma once

#include "lib/base/error.h"
#include "lib/rules/address.h"

struct gate_sockets {
    int udp; /* or -1 */
    int tcp;
};

/* Close them after a failure too. */
int gate_sockets_open(struct gate_sockets *sockets, const char *link, const struct address *address,
                      uint16_t port, struct error *err);
void gate_sockets_close(struct gate_sockets *sockets);
