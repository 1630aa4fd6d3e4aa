/* TCP listeners. Each result is non-blocking and close-on-exec, or -1 with errno. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

/* It takes a port whose last connections are still closing. An IPv6 wildcard takes IPv4 too. */
int tcp_listen(const struct sockaddr_storage *address, socklen_t length);
/* On every address, and so that no other socket can bind the port: under gVisor, SO_REUSEADDR would let a
 * command bind it on the sandbox's own address, and take the connections that come from other hosts. */
int tcp_listen_exclusively(uint16_t port);
