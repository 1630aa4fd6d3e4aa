#include "lib/rules/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "lib/base/memory.h"

struct address address_make(int family, const void *bytes)
{
    struct address address = {.family = (uint8_t)family};
    memcpy(address.bytes, bytes, address_size(&address));
    return address;
}

bool address_parse(const char *text, struct address *address)
{
    *address = (struct address){.family = strchr(text, ':') ? AF_INET6 : AF_INET};
    return inet_pton(address->family, text, address->bytes) == 1;
}

struct address_text address_format(const struct address *address)
{
    struct address_text result = {""};
    inet_ntop(address->family, address->bytes, result.text, sizeof result.text);
    return result;
}

struct address_text address_format_host(const struct address *address)
{
    struct address_text result;
    snprintf(result.text, sizeof result.text, address->family == AF_INET6 ? "[%s]" : "%s",
             address_format(address).text);
    return result;
}

const struct prefix private_ipv4_ranges[] = {
    {{AF_INET, {0}}, 8},                 /* this host */
    {{AF_INET, {10}}, 8},                /* private */
    {{AF_INET, {100, 64}}, 10},          /* carriers' NAT, and Alibaba's metadata */
    {{AF_INET, {127}}, 8},               /* loopback */
    {{AF_INET, {168, 63, 129, 16}}, 32}, /* Azure's platform */
    {{AF_INET, {169, 254}}, 16},         /* link-local, and most clouds' metadata */
    {{AF_INET, {172, 16}}, 12},          /* private */
    {{AF_INET, {192, 0, 0}}, 24},        /* protocol assignments, and Oracle's metadata */
    {{AF_INET, {192, 168}}, 16},         /* private */
    {{AF_INET, {224}}, 3},               /* multicast, reserved and broadcast */
    {{0}},
};

bool address_is_private(const struct address *address)
{
    static const struct prefix global = {{AF_INET6, {0x20}}, 3};
    static const struct prefix nat64 = {{AF_INET6, {0, 0x64, 0xff, 0x9b}}, 96};
    static const struct prefix six_to_four = {{AF_INET6, {0x20, 0x02}}, 16};

    struct address inner = *address;
    if (prefix_has(&nat64, address))
        inner = address_make(AF_INET, address->bytes + 12);
    else if (prefix_has(&six_to_four, address))
        inner = address_make(AF_INET, address->bytes + 2);
    for (const struct prefix *range = private_ipv4_ranges; range->length; range++)
        if (prefix_has(range, &inner))
            return true;
    return inner.family == AF_INET6 && !prefix_has(&global, &inner);
}

bool decimal_parse(const char *text, size_t length, unsigned most, unsigned *number)
{
    if (length < 1 || length > 9 || strspn(text, "0123456789") < length || (text[0] == '0' && length > 1))
        return false;
    *number = 0;
    for (size_t i = 0; i < length; i++)
        *number = *number * 10 + (unsigned)(text[i] - '0');
    return *number <= most;
}

bool prefix_parse(const char *text, struct prefix *prefix)
{
    const char *slash = strchrnul(text, '/');
    autofree char *address = xstrndup(text, (size_t)(slash - text));
    if (!address_parse(address, &prefix->address))
        return false;
    unsigned length = 8 * address_size(&prefix->address);
    if (*slash && !decimal_parse(slash + 1, strlen(slash + 1), length, &length))
        return false;
    prefix->length = (uint8_t)length;
    return true;
}

struct address_text prefix_format(const struct prefix *prefix)
{
    struct address_text result = address_format(&prefix->address);
    size_t used = strlen(result.text);
    if (!prefix_is_single(prefix))
        snprintf(result.text + used, sizeof result.text - used, "/%u", prefix->length);
    return result;
}

struct prefix prefix_of(const struct address *address)
{
    return (struct prefix){*address, (uint8_t)(8 * address_size(address))};
}

struct prefix prefix_network(struct prefix prefix)
{
    uint8_t *bytes = prefix.address.bytes;
    for (unsigned i = prefix.length / 8; i < sizeof prefix.address.bytes; i++)
        bytes[i] &= i == prefix.length / 8U ? 0xff00 >> prefix.length % 8 : 0;
    return prefix;
}

bool prefix_is_single(const struct prefix *prefix)
{
    return prefix->length == 8 * address_size(&prefix->address);
}

bool prefix_contains(const struct prefix *outer, const struct prefix *inner)
{
    struct prefix cut = prefix_network((struct prefix){inner->address, outer->length});
    return outer->length <= inner->length && address_equal(&cut.address, &outer->address);
}

bool prefix_has(const struct prefix *prefix, const struct address *address)
{
    struct prefix single = prefix_of(address);
    return prefix_contains(prefix, &single);
}

bool endpoint_parse(const char *text, struct address *address, uint16_t *port)
{
    if (address_parse(text, address))
        return true;
    bool bracketed = text[0] == '[';
    const char *end = strchr(text, bracketed ? ']' : ':');
    if (!end)
        return false;
    autofree char *host = xstrndup(text + bracketed, (size_t)(end - text) - bracketed);
    const char *rest = end + bracketed;
    unsigned number = *port;
    if (!address_parse(host, address) ||
        (*rest &&
         (*rest != ':' || !decimal_parse(rest + 1, strlen(rest + 1), UINT16_MAX, &number) || !number)))
        return false;
    *port = (uint16_t)number;
    return true;
}

socklen_t endpoint_to_socket(const struct address *address, uint16_t port, struct sockaddr_storage *socket)
{
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&four.sin_addr, address->bytes, sizeof four.sin_addr);
    memcpy(&six.sin6_addr, address->bytes, sizeof six.sin6_addr);
    socklen_t length = address->family == AF_INET ? sizeof four : sizeof six;
    memcpy(socket, address->family == AF_INET ? (void *)&four : (void *)&six, length);
    return length;
}
