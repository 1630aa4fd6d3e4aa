/* IP addresses and ranges of them. Bytes that are not used are zero, so that memcmp() compares them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

struct address {
    uint8_t family;    /* AF_INET or AF_INET6 */
    uint8_t bytes[16]; /* network byte order */
};

struct prefix {
    struct address address;
    uint8_t length;
};

struct address_text {
    char text[64];
};

static inline unsigned address_size(const struct address *address)
{
    return address->family == AF_INET ? 4 : 16;
}

static inline bool address_equal(const struct address *left, const struct address *right)
{
    return memcmp(left, right, sizeof *left) == 0;
}

/* 0.0.0.0 or :: */
static inline bool address_is_any(const struct address *address)
{
    return address_equal(address, &(struct address){.family = address->family});
}

struct address address_make(int family, const void *bytes);
bool address_parse(const char *text, struct address *address);
struct address_text address_format(const struct address *address);
/* As it is written before a port: IPv6 in brackets. */
struct address_text address_format_host(const struct address *address);
/* Loopback, private, link-local, multicast, or a cloud's metadata service; also one inside an IPv6 address.
 */
bool address_is_private(const struct address *address);
extern const struct prefix private_ipv4_ranges[]; /* ends with one of length 0 */

/* ADDRESS or ADDRESS/LENGTH. Bits past the length are kept. */
bool prefix_parse(const char *text, struct prefix *prefix);
/* Without the length when it is one address. */
struct address_text prefix_format(const struct prefix *prefix);
struct prefix prefix_of(const struct address *address);
/* With the bits past its length cleared. */
struct prefix prefix_network(struct prefix prefix);
bool prefix_is_single(const struct prefix *prefix);
bool prefix_contains(const struct prefix *outer, const struct prefix *inner);
bool prefix_has(const struct prefix *prefix, const struct address *address);

/* A decimal number with no sign and no leading zero, which is all `length` bytes of `text`. */
bool decimal_parse(const char *text, size_t length, unsigned most, unsigned *number);
/* ADDRESS:PORT or [ADDRESS]:PORT; also an address alone, which leaves `*port` as it is. */
bool endpoint_parse(const char *text, struct address *address, uint16_t *port);
/* Returns the length of the result. */
socklen_t endpoint_to_socket(const struct address *address, uint16_t port, struct sockaddr_storage *socket);
