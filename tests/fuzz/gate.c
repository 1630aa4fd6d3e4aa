/* All that the gate does with packets. The input is a sandbox's question and then a resolver's answers, each
 * after a byte with its length. */
#include <sys/param.h>

#include "lib/rules/rules.h"
#include "programs/dns-gate/message.h"
#include "tests/fuzz/target.h"

/* A copy, so that a read past its end is seen. */
static struct wire next_packet(const uint8_t **data, size_t *size)
{
    size_t length = *size ? MIN(**data, *size - 1) : 0;
    struct wire packet = {xmalloc(length + !length), length};
    if (*size) {
        memcpy(packet.bytes, *data + 1, length);
        *data += length + 1;
        *size -= length + 1;
    }
    return packet;
}

/* The name that the policy judges is the name that goes to the resolver. */
static void check_query(const struct search *search, const struct question *question)
{
    struct wire query = search_query(search, 0);
    struct question sent;
    ldns_pkt_rcode rcode = LDNS_RCODE_NOERROR;
    bool readable = question_read(&sent, query.bytes, query.size, &rcode);
    autofree char *spelt = ldns_rdf2str(search->name);
    autofree char *judged = xformat("%s.", question->name);
    assert(readable && rcode == LDNS_RCODE_NOERROR && strcmp(spelt, judged) == 0);
    question_clear(&sent);
    free(query.bytes);
}

static void resolve(struct search *search, const uint8_t *data, size_t size)
{
    for (enum progress progress = ANSWER_LEADS_ON; size && progress != ANSWER_IS_FINAL;) {
        free(search_query(search, 0).bytes);
        struct wire answer = next_packet(&data, &size);
        progress = search_read(search, 0, answer.bytes, answer.size);
        free(answer.bytes);
    }
    struct gate_message request = {0};
    search_propose(search, &request);
    assert(request.count <= GATE_MOST_ADDRESSES && request.ttl <= GATE_LONGEST_TTL);
    if (request.count) {
        request.count--;
        search_keep(search, &request);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct wire packet = next_packet(&data, &size);
    struct question question;
    struct search search = {0};
    ldns_pkt_rcode rcode = LDNS_RCODE_NOERROR;
    if (question_read(&question, packet.bytes, packet.size, &rcode)) {
        if (rcode == LDNS_RCODE_NOERROR && name_is_valid(question.name)) {
            search_begin(&search, &question);
            check_query(&search, &question);
            resolve(&search, data, size);
        }
        struct wire reply = reply_write(&question, rcode, search.name ? &search : NULL, false);
        assert(reply.size <= 1232);
        free(reply.bytes);
    }
    search_clear(&search);
    question_clear(&question);
    free(packet.bytes);
    return 0;
}
