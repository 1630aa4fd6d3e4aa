/* The two kinds of packet that the policy itself reads or writes. */
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include "lib/veth/internal.h"

/* Returns the length of the header, or 0 for a packet that has no transport header. */
static size_t parse_ip(const uint8_t *bytes, size_t length, struct connection *connection)
{
    struct ip four;
    struct ip6_hdr six;
    if (length >= sizeof four && bytes[0] >> 4 == 4) {
        memcpy(&four, bytes, sizeof four);
        *connection = (struct connection){.source = address_make(AF_INET, &four.ip_src),
                                          .destination = address_make(AF_INET, &four.ip_dst),
                                          .protocol = four.ip_p};
        return ntohs(four.ip_off) & IP_OFFMASK ? 0 : four.ip_hl * 4U;
    }
    if (length < sizeof six || bytes[0] >> 4 != 6)
        return 0;
    memcpy(&six, bytes, sizeof six);
    *connection = (struct connection){.source = address_make(AF_INET6, &six.ip6_src),
                                      .destination = address_make(AF_INET6, &six.ip6_dst),
                                      .protocol = six.ip6_nxt};
    return sizeof six;
}

bool packet_parse(const void *packet, size_t length, struct connection *connection)
{
    size_t offset = parse_ip(packet, length, connection);
    if (!offset || length < offset + 4)
        return false;
    const uint8_t *transport = (const uint8_t *)packet + offset;
    const size_t flags = offsetof(struct tcphdr, th_flags);
    if (connection->protocol == IPPROTO_TCP || connection->protocol == IPPROTO_UDP)
        connection->port = (uint16_t)(transport[2] << 8 | transport[3]);
    switch (connection->protocol) {
    case IPPROTO_TCP:
        return length > offset + flags && (transport[flags] & (TH_SYN | TH_ACK)) == TH_SYN;
    case IPPROTO_ICMP:
        return transport[0] == ICMP_ECHO;
    case IPPROTO_ICMPV6:
        return transport[0] == ICMP6_ECHO_REQUEST;
    default:
        return connection->protocol != IPPROTO_HOPOPTS; /* IPv6's own multicast reports */
    }
}

static uint32_t sum(const void *data, size_t length, uint32_t total)
{
    const uint8_t *bytes = data;
    for (size_t i = 0; i < length; i += 2)
        total += (uint32_t)bytes[i] << 8 | bytes[i + 1];
    return total;
}

static uint16_t checksum(uint32_t total)
{
    while (total >> 16)
        total = (total & 0xffff) + (total >> 16);
    return htons((uint16_t)~total);
}

/* A SYN on an open connection is answered with an ACK, whatever its sequence number (RFC 5961). The filter
 * refuses that with a reset, which then has the right one. */
size_t packet_make_prod(const struct connection *connection, uint8_t packet[60])
{
    const struct address *from = &connection->destination;
    const struct address *to = &connection->source;
    struct tcphdr tcp = {.th_sport = htons(connection->port),
                         .th_dport = htons(connection->source_port),
                         .th_off = sizeof tcp / 4,
                         .th_flags = TH_SYN};
    uint32_t pseudo =
        sum(from->bytes, address_size(from), sum(to->bytes, address_size(to), IPPROTO_TCP + sizeof tcp));
    tcp.th_sum = checksum(sum(&tcp, sizeof tcp, pseudo));

    struct ip four = {.ip_v = 4,
                      .ip_hl = sizeof four / 4,
                      .ip_len = htons(sizeof four + sizeof tcp),
                      .ip_ttl = IPDEFTTL,
                      .ip_p = IPPROTO_TCP};
    memcpy(&four.ip_src, from->bytes, sizeof four.ip_src);
    memcpy(&four.ip_dst, to->bytes, sizeof four.ip_dst);
    four.ip_sum = checksum(sum(&four, sizeof four, 0));
    struct ip6_hdr six = {.ip6_ctlun.ip6_un1 = {htonl(6 << 28), htons(sizeof tcp), IPPROTO_TCP, IPDEFTTL}};
    memcpy(&six.ip6_src, from->bytes, sizeof six.ip6_src);
    memcpy(&six.ip6_dst, to->bytes, sizeof six.ip6_dst);

    size_t header = to->family == AF_INET ? sizeof four : sizeof six;
    memcpy(packet, to->family == AF_INET ? (void *)&four : (void *)&six, header);
    memcpy(packet + header, &tcp, sizeof tcp);
    return header + sizeof tcp;
}
