/* DNS messages, through ldns: a sandbox's question, our own query for it, the resolver's answer, and our
 * reply. Nothing of a message that came in is passed on as it is. There is no I/O here. */
#pragma once

#include <stdbool.h> /* before ldns, which has a bool of its own otherwise */

#include <ldns/ldns.h>

#include "lib/dns_gate/protocol.h"

struct wire {
    uint8_t *bytes; /* the caller frees them */
    size_t size;
};

struct question {
    ldns_pkt *packet;
    const ldns_rr *asked; /* NULL when the packet has none, or several */
    char name[256];       /* in lower case, with no final dot, and with '?' for each byte that no name has */
};

/* False for a packet that gets no reply. Else `*rcode` is 0 for a question that can be looked up. Clear the
 * question either way. */
bool question_read(struct question *question, const uint8_t *bytes, size_t size, ldns_pkt_rcode *rcode);
void question_clear(struct question *question);

/* The search for what a question asks, along its CNAMEs. */
struct search {
    ldns_rdf *name; /* the one to ask for now */
    ldns_rr_type type;
    unsigned hops;
    uint32_t ttl; /* the least so far */
    ldns_pkt_rcode rcode;
    ldns_rr_list *found;
};

enum progress {
    ANSWER_IS_FOREIGN, /* it is not to our query, so go on waiting */
    ANSWER_IS_TRUNCATED,
    ANSWER_FAILED,
    ANSWER_LEADS_ON, /* ask again, for the new name */
    ANSWER_IS_FINAL,
};

void search_begin(struct search *search, const struct question *question);
struct wire search_query(const struct search *search, uint16_t id);
enum progress search_read(struct search *search, uint16_t id, const uint8_t *bytes, size_t size);
/* Puts the addresses that were found, and their TTL, into a request. */
void search_propose(const struct search *search, struct gate_message *request);
/* Drops every address that the policy's answer does not have. */
void search_keep(struct search *search, const struct gate_message *answer);
void search_clear(struct search *search);

/* What was found stands under the name that was asked for, so a client sees no CNAME. `search` may be NULL.
 */
struct wire reply_write(const struct question *question, ldns_pkt_rcode rcode, const struct search *search,
                        bool over_tcp);
