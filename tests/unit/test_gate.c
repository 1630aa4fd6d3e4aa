/* What the gate makes of answers that no honest resolver gives. */
#include "lib/base/memory.h"
#include "programs/dns-gate/message.h"
#include "tests/unit/check.h"

enum {
    ID = 7
};

static struct wire packet(const char *name, uint16_t flags, const char *const *records)
{
    ldns_pkt *made = NULL;
    assert_int_equal(ldns_pkt_query_new_frm_str(&made, name, LDNS_RR_TYPE_A, LDNS_RR_CLASS_IN, flags), 0);
    ldns_pkt_set_id(made, ID);
    for (; *records; records++) {
        ldns_rr *record = NULL;
        assert_int_equal(ldns_rr_new_frm_str(&record, *records, 0, NULL, NULL), 0);
        ldns_pkt_push_rr(made, LDNS_SECTION_ANSWER, record);
    }
    struct wire wire = {0};
    ldns_pkt2wire(&wire.bytes, made, &wire.size);
    ldns_pkt_free(made);
    return wire;
}

static struct question question_for(const char *name)
{
    struct wire wire = packet(name, LDNS_RD, (const char *const[]){NULL});
    struct question question;
    ldns_pkt_rcode rcode = LDNS_RCODE_FORMERR;
    assert_true(question_read(&question, wire.bytes, wire.size, &rcode) && rcode == LDNS_RCODE_NOERROR);
    free(wire.bytes);
    return question;
}

static struct search search_for(const char *name)
{
    struct question question = question_for(name);
    struct search search;
    search_begin(&search, &question);
    question_clear(&question);
    return search;
}

static enum progress answer(struct search *search, uint16_t id, const char *name, const char *const *records)
{
    struct wire wire = packet(name, LDNS_QR, records);
    enum progress progress = search_read(search, id, wire.bytes, wire.size);
    free(wire.bytes);
    return progress;
}
#define RECORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(dot_inside_a_label_does_not_pass_for_two_labels)
{
    struct question question = question_for("Secret\\.A.test.");
    assert_string_equal(question.name, "secret?a.test");
    question_clear(&question);
}

TEST(only_addresses_at_the_end_of_the_chain_are_proposed)
{
    struct search search = search_for("a.test.");
    assert_int_equal(
        answer(&search, ID, "a.test.", RECORDS("a.test. 30 IN CNAME b.test.", "c.test. 1 IN A 192.0.2.9")),
        ANSWER_LEADS_ON);
    assert_int_equal(
        answer(&search, ID, "b.test.", RECORDS("a.test. 1 IN A 192.0.2.8", "B.test. 60 IN A 192.0.2.1")),
        ANSWER_IS_FINAL);
    struct gate_message request = {0};
    search_propose(&search, &request);
    assert_true(request.count == 1 && request.ttl == 30);
    assert_string_equal(address_format(&request.addresses[0]).text, "192.0.2.1");
    search_clear(&search);
}

TEST(answer_with_another_id_or_question_is_ignored)
{
    struct search search = search_for("a.test.");
    const char *const *records = RECORDS("a.test. 1 IN A 192.0.2.1");
    assert_int_equal(answer(&search, ID + 1, "a.test.", records), ANSWER_IS_FOREIGN);
    assert_int_equal(answer(&search, ID, "b.test.", records), ANSWER_IS_FOREIGN);
    assert_int_equal(answer(&search, ID, "a.test.", records), ANSWER_IS_FINAL);
    search_clear(&search);
}

TEST(loop_of_cnames_fails)
{
    struct search search = search_for("a.test.");
    assert_int_equal(
        answer(&search, ID, "a.test.", RECORDS("a.test. 1 IN CNAME b.test.", "b.test. 1 IN CNAME a.test.")),
        ANSWER_IS_FINAL);
    assert_int_equal(search.rcode, LDNS_RCODE_SERVFAIL);
    search_clear(&search);
}

RUN_TESTS(cmocka_unit_test(dot_inside_a_label_does_not_pass_for_two_labels),
          cmocka_unit_test(only_addresses_at_the_end_of_the_chain_are_proposed),
          cmocka_unit_test(answer_with_another_id_or_question_is_ignored),
          cmocka_unit_test(loop_of_cnames_fails))
