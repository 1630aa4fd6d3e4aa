/* A question goes to the policy, then to a resolver, and its addresses to the policy again, which opens them.
 * Only then does the reply leave, so the first connection works. */
#include "lib/base/random.h"
#include "lib/base/tree.h"
#include "programs/dns-gate/gate.h"

struct query {
    uint64_t ticket; /* random, since an answer may be meant for the gate before this one */
    struct origin origin;
    struct question question;
    struct upstream upstream;
    LIST_ENTRY(query) link;
};

static void *queries;

static void query_free(struct query *query)
{
    query->origin.client->query_count--;
    LIST_REMOVE(query, link);
    tree_remove(&queries, &query->ticket, by_number);
    upstream_clear(&query->upstream);
    question_clear(&query->question);
    free(query);
}

static void finish(struct query *query, ldns_pkt_rcode rcode, const struct search *search)
{
    origin_reply(&query->origin, reply_write(&query->question, rcode, search, query->origin.stream));
    query_free(query);
}

static struct gate_message request_for(const struct query *query)
{
    struct gate_message request = {
        .type = GATE_REQUEST, .link = (uint32_t)query->origin.client->link, .ticket = query->ticket};
    memcpy(request.name, query->question.name, sizeof request.name);
    return request;
}

static void resolved(struct upstream *upstream)
{
    struct query *query = CONTAINER_OF(upstream, struct query, upstream);
    struct gate_message request = request_for(query);
    search_propose(&upstream->search, &request);
    if (request.count)
        tell_policy(&request);
    else
        finish(query, upstream->search.rcode, &upstream->search);
}

/* A name that is not allowed does not exist. After REFUSED, musl would wait for another server's answer. */
void query_judged(const struct gate_message *answer)
{
    uint64_t *found = tree_find(&queries, &answer->ticket, by_number);
    if (!found)
        return;
    struct query *query = CONTAINER_OF(found, struct query, ticket);
    struct search *search = &query->upstream.search;
    if (answer->verdict == GATE_FAILED) {
        finish(query, LDNS_RCODE_SERVFAIL, NULL);
    } else if (search->name) {
        search_keep(search, answer);
        finish(query, LDNS_RCODE_NOERROR, answer->verdict == GATE_ALLOWED ? search : NULL);
    } else if (answer->verdict != GATE_ALLOWED) {
        finish(query, LDNS_RCODE_NXDOMAIN, NULL);
    } else if (ldns_rr_get_type(query->question.asked) == LDNS_RR_TYPE_AAAA &&
               !query->origin.client->has_ipv6) {
        finish(query, LDNS_RCODE_NOERROR, NULL);
    } else {
        upstream_start(&query->upstream, &query->question);
    }
}

void query_begin(const struct origin *origin, const uint8_t *bytes, size_t size)
{
    struct query *query = xmalloc(sizeof *query);
    *query = (struct query){.origin = *origin, .upstream.done = resolved};
    random_bytes(&query->ticket, sizeof query->ticket);
    tree_add(&queries, &query->ticket, by_number);
    LIST_INSERT_HEAD(&origin->client->queries, query, link);
    origin->client->query_count++;

    ldns_pkt_rcode rcode = LDNS_RCODE_NOERROR;
    if (!question_read(&query->question, bytes, size, &rcode)) {
        origin_reply(origin, (struct wire){0});
        query_free(query);
    } else if (rcode != LDNS_RCODE_NOERROR) {
        finish(query, rcode, NULL);
    } else {
        struct gate_message request = request_for(query);
        tell_policy(&request);
    }
}

void queries_drop(struct client *client)
{
    for (struct query *query = LIST_FIRST(&client->queries), *next = NULL; query; query = next) {
        next = LIST_NEXT(query, link);
        query_free(query);
    }
}
