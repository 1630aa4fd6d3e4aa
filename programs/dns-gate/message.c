#include "programs/dns-gate/message.h"

#include <ctype.h>
#include <sys/param.h>

enum {
    MAX_HOPS = 12,
    PLAIN_UDP_SIZE = 512,
    EDNS_UDP_SIZE = 1232,
};

static void packet_free_at(ldns_pkt **packet)
{
    ldns_pkt_free(*packet);
}
#define autopacket __attribute__((cleanup(packet_free_at)))

static ldns_pkt *packet_read(const uint8_t *bytes, size_t size)
{
    ldns_pkt *packet = NULL;
    return ldns_wire2pkt(&packet, bytes, size) == LDNS_STATUS_OK ? packet : NULL;
}

static struct wire packet_write(const ldns_pkt *packet)
{
    struct wire wire = {0};
    return ldns_pkt2wire(&wire.bytes, packet, &wire.size) == LDNS_STATUS_OK ? wire : (struct wire){0};
}

static const ldns_rr *only_question(const ldns_pkt *packet)
{
    const ldns_rr_list *questions = ldns_pkt_question(packet);
    return ldns_rr_list_rr_count(questions) == 1 ? ldns_rr_list_rr(questions, 0) : NULL;
}

/* A label may hold any byte, a dot too, and must not pass for two. */
static void spell(const ldns_rdf *name, char text[256])
{
    const uint8_t *bytes = ldns_rdf_data(name);
    size_t size = MIN(ldns_rdf_size(name), 256);
    size_t length = 0;
    for (size_t at = 0; at < size && bytes[at] && at + bytes[at] < size; at += bytes[at] + 1U) {
        if (at)
            text[length++] = '.';
        for (const uint8_t *byte = bytes + at + 1; byte <= bytes + at + bytes[at]; byte++)
            text[length++] = (char)(isalnum(*byte) || *byte == '-' || *byte == '_' ? tolower(*byte) : '?');
    }
    text[length] = '\0';
}

/* From 128 to 255 are the types that stand for something else, such as ANY and AXFR. */
static bool is_data_type(ldns_rr_type type)
{
    return type != 0 && type != LDNS_RR_TYPE_OPT && (type < 128 || type > 255);
}

bool question_read(struct question *question, const uint8_t *bytes, size_t size, ldns_pkt_rcode *rcode)
{
    *question = (struct question){.packet = packet_read(bytes, size)};
    if (!question->packet || ldns_pkt_qr(question->packet))
        return false;
    const ldns_rr *asked = question->asked = only_question(question->packet);
    if (asked)
        spell(ldns_rr_owner(asked), question->name);

    if (!asked)
        *rcode = LDNS_RCODE_FORMERR;
    else if (ldns_pkt_get_opcode(question->packet) != LDNS_PACKET_QUERY ||
             ldns_rr_get_class(asked) != LDNS_RR_CLASS_IN || !is_data_type(ldns_rr_get_type(asked)))
        *rcode = LDNS_RCODE_NOTIMPL;
    else
        *rcode = LDNS_RCODE_NOERROR;
    return true;
}

void question_clear(struct question *question)
{
    ldns_pkt_free(question->packet);
    *question = (struct question){0};
}

void search_begin(struct search *search, const struct question *question)
{
    *search = (struct search){.name = ldns_rdf_clone(ldns_rr_owner(question->asked)),
                              .type = ldns_rr_get_type(question->asked),
                              .ttl = GATE_LONGEST_TTL,
                              .found = ldns_rr_list_new()};
    if (!search->name || !search->found)
        abort();
    ldns_dname2canonical(search->name); /* the case of its letters could carry data out */
}

struct wire search_query(const struct search *search, uint16_t id)
{
    autopacket ldns_pkt *query =
        ldns_pkt_query_new(ldns_rdf_clone(search->name), search->type, LDNS_RR_CLASS_IN, LDNS_RD);
    if (!query)
        abort();
    ldns_pkt_set_id(query, id);
    return packet_write(query);
}

static bool is_about(const ldns_rr *record, const ldns_rdf *name, ldns_rr_type type)
{
    return ldns_rr_get_type(record) == type && ldns_rr_get_class(record) == LDNS_RR_CLASS_IN &&
           ldns_dname_compare(ldns_rr_owner(record), name) == 0;
}

/* RFC 2181 has a TTL with its top bit set count as 0. */
static void note_ttl(struct search *search, const ldns_rr *record)
{
    search->ttl = MIN(search->ttl, ldns_rr_ttl(record) > INT32_MAX ? 0 : ldns_rr_ttl(record));
}

static bool address_of(const ldns_rr *record, struct address *address)
{
    const ldns_rdf *data = ldns_rr_rdf(record, 0);
    ldns_rr_type type = ldns_rr_get_type(record);
    if (!data || (type != LDNS_RR_TYPE_A && type != LDNS_RR_TYPE_AAAA) ||
        ldns_rdf_size(data) != (type == LDNS_RR_TYPE_A ? 4 : 16))
        return false;
    *address = address_make(type == LDNS_RR_TYPE_A ? AF_INET : AF_INET6, ldns_rdf_data(data));
    return true;
}

/* Records under any other name are passed over, so an answer cannot bring in addresses that it was not asked
 * for. */
static void collect(struct search *search, const ldns_rr_list *records)
{
    bool wants_address = search->type == LDNS_RR_TYPE_A || search->type == LDNS_RR_TYPE_AAAA;
    for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++) {
        const ldns_rr *record = ldns_rr_list_rr(records, i);
        if (!is_about(record, search->name, search->type) ||
            (wants_address && !address_of(record, &(struct address){0})) ||
            ldns_rr_list_rr_count(search->found) == GATE_MOST_ADDRESSES)
            continue;
        note_ttl(search, record);
        if (!ldns_rr_list_push_rr(search->found, ldns_rr_clone(record)))
            abort();
    }
}

static bool follow(struct search *search, const ldns_rr_list *records)
{
    for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++) {
        const ldns_rr *record = ldns_rr_list_rr(records, i);
        if (!is_about(record, search->name, LDNS_RR_TYPE_CNAME) || !ldns_rr_rdf(record, 0))
            continue;
        note_ttl(search, record);
        ldns_rdf_deep_free(search->name);
        search->name = ldns_rdf_clone(ldns_rr_rdf(record, 0));
        search->hops++;
        return true;
    }
    return false;
}

enum progress search_read(struct search *search, uint16_t id, const uint8_t *bytes, size_t size)
{
    if (size < LDNS_HEADER_SIZE || LDNS_ID_WIRE(bytes) != id || !LDNS_QR_WIRE(bytes))
        return ANSWER_IS_FOREIGN;
    if (LDNS_TC_WIRE(bytes))
        return ANSWER_IS_TRUNCATED;
    autopacket ldns_pkt *answer = packet_read(bytes, size);
    ldns_pkt_rcode rcode = answer ? ldns_pkt_get_rcode(answer) : LDNS_RCODE_FORMERR;
    if (rcode != LDNS_RCODE_NOERROR && rcode != LDNS_RCODE_NXDOMAIN)
        return ANSWER_FAILED;
    if (!only_question(answer) || !is_about(only_question(answer), search->name, search->type))
        return ANSWER_IS_FOREIGN;

    search->rcode = rcode;
    unsigned hops_before = search->hops;
    while (rcode == LDNS_RCODE_NOERROR && search->hops <= MAX_HOPS) {
        collect(search, ldns_pkt_answer(answer));
        if (ldns_rr_list_rr_count(search->found))
            return ANSWER_IS_FINAL;
        if (!follow(search, ldns_pkt_answer(answer)))
            return search->hops == hops_before ? ANSWER_IS_FINAL : ANSWER_LEADS_ON;
    }
    if (search->hops > MAX_HOPS)
        search->rcode = LDNS_RCODE_SERVFAIL;
    return ANSWER_IS_FINAL;
}

void search_propose(const struct search *search, struct gate_message *request)
{
    request->ttl = search->ttl;
    for (size_t i = 0; i < ldns_rr_list_rr_count(search->found); i++)
        request->count += address_of(ldns_rr_list_rr(search->found, i), &request->addresses[request->count]);
}

static bool is_among(const ldns_rr *record, const struct gate_message *answer)
{
    struct address address;
    for (size_t i = 0; i < answer->count && address_of(record, &address); i++)
        if (address_equal(&address, &answer->addresses[i]))
            return true;
    return false;
}

void search_keep(struct search *search, const struct gate_message *answer)
{
    size_t kept = 0;
    for (size_t i = 0; i < ldns_rr_list_rr_count(search->found); i++) {
        ldns_rr *record = ldns_rr_list_rr(search->found, i);
        if (is_among(record, answer))
            ldns_rr_list_set_rr(search->found, record, kept++);
        else
            ldns_rr_free(record);
    }
    ldns_rr_list_set_rr_count(search->found, kept);
}

void search_clear(struct search *search)
{
    ldns_rdf_deep_free(search->name);
    ldns_rr_list_deep_free(search->found);
    *search = (struct search){0};
}

static ldns_pkt *reply_begin(const struct question *question, ldns_pkt_rcode rcode)
{
    ldns_pkt *reply = ldns_pkt_new();
    if (!reply)
        abort();
    ldns_pkt_set_id(reply, ldns_pkt_id(question->packet));
    ldns_pkt_set_opcode(reply, ldns_pkt_get_opcode(question->packet));
    ldns_pkt_set_rd(reply, ldns_pkt_rd(question->packet));
    ldns_pkt_set_qr(reply, true);
    ldns_pkt_set_ra(reply, true);
    ldns_pkt_set_rcode(reply, (uint8_t)rcode);
    if (ldns_pkt_edns(question->packet))
        ldns_pkt_set_edns_udp_size(reply, EDNS_UDP_SIZE);
    if (question->asked)
        ldns_pkt_push_rr(reply, LDNS_SECTION_QUESTION, ldns_rr_clone(question->asked));
    return reply;
}

struct wire reply_write(const struct question *question, ldns_pkt_rcode rcode, const struct search *search,
                        bool over_tcp)
{
    autopacket ldns_pkt *reply = reply_begin(question, rcode);
    for (size_t i = 0; search && i < ldns_rr_list_rr_count(search->found); i++) {
        ldns_rr *record = ldns_rr_clone(ldns_rr_list_rr(search->found, i));
        if (!record)
            abort();
        ldns_rdf_deep_free(ldns_rr_owner(record));
        ldns_rr_set_owner(record, ldns_rdf_clone(ldns_rr_owner(question->asked)));
        ldns_rr_set_ttl(record, search->ttl);
        ldns_pkt_push_rr(reply, LDNS_SECTION_ANSWER, record);
    }
    struct wire wire = packet_write(reply);
    size_t udp_size = MIN(MAX(ldns_pkt_edns_udp_size(question->packet), PLAIN_UDP_SIZE), EDNS_UDP_SIZE);
    if (wire.size <= (over_tcp ? UINT16_MAX : udp_size))
        return wire;

    free(wire.bytes);
    autopacket ldns_pkt *short_reply = reply_begin(question, rcode);
    ldns_pkt_set_tc(short_reply, true);
    return packet_write(short_reply);
}
