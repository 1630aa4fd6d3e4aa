#include "lib/rules/rules.h"
#include "tests/unit/check.h"

static struct rules parsed(const char *const *texts)
{
    struct rules rules = {0};
    struct error err;
    for (; *texts; texts++)
        if (rules_parse(&rules, *texts, &err) < 0)
            fail_msg("%s", err.text);
    return rules;
}
#define RULES(...) parsed((const char *const[]){__VA_ARGS__, NULL})

TEST(rule_has_one_normal_form)
{
    const char *const forms[][2] = {
        {"  Example.COM. ", "example.com"},
        {"*.Example.com.:8443\n", "*.example.com:8443"},
        {"a.com:80-80/TCP", "a.com:80"},
        {"_srv.a-b.com:1-65535/UDP", "_srv.a-b.com:1-65535/udp"},
        {"localhost", "localhost"},
        {"192.0.2.7.", "192.0.2.7"},
        {"192.0.2.7.:53/udp", "192.0.2.7:53/udp"},
        {"192.0.2.1/32:22", "192.0.2.1:22"},
        {"192.0.2.0/24/udp", "192.0.2.0/24/udp"},
        {"0.0.0.0/0", "0.0.0.0/0"},
        {"[2001:DB8:0::1]", "[2001:db8::1]"},
        {"[2001:db8::]/32:53/udp", "[2001:db8::/32]:53/udp"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        autorules struct rules rules = RULES(forms[i][0]);
        assert_true(rules.count > 0);
        assert_string_equal(rules.items[0]->text, forms[i][1]);
    }
}

TEST(bad_rule_is_named_with_its_fault)
{
    const char *const faults[][2] = {
        {"", "no host"},
        {":443", "no host"},
        {"*", "wildcard"},
        {"a.*.com", "wildcard"},
        {"*a.com", "wildcard"},
        {".a.com", "write \"*.a.com\""},
        {"a..com", "1 to 63"},
        {"a.com..", "1 to 63"},
        {"192.0.2.7..", "1 to 63"},
        {"a.com:", "1 to 65535"},
        {"a.com:0", "1 to 65535"},
        {"a.com:65536", "1 to 65535"},
        {"a.com:https", "1 to 65535"},
        {"a.com:53/sctp", "\"a.com:53\""},
        {"a.com:90-80", "above the last"},
        {"a.com, b.com", "by itself"},
        {"b\xc3\xbc"
         "cher.de",
         "xn--"},
        {"a.com;flush", "only letters"},
        {"1.2.3", "four numbers"},
        {"256.1.1.1", "four numbers"},
        {"010.1.1.1", "four numbers"},
        {"0x7f000001", "four numbers"},
        {"192.0.2.7/24", "192.0.2.0/24"},
        {"192.0.2.0/33", "ADDRESS/LENGTH"},
        {"2001:db8::1", "brackets"},
        {"[192.0.2.1]", "brackets"},
        {"[::ffff:192.0.2.1]", "IPv4"},
        {"https://GitHub.com/a/b.git", "write \"github.com\""},
        {"http://user:pw@a.com:8080/x?y", "write \"a.com:8080\""},
        {"a.com/path", "write \"a.com\""},
        {"ssh://git@a.com/x", "write \"a.com:22\""},
        {"git@a.com:x/y.git", "write \"a.com:22\""},
        {"https://[2001:db8::1]/", "write \"[2001:db8::1]\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        autorules struct rules rules = {0};
        struct error err = {0};
        if (rules_parse(&rules, faults[i][0], &err) == 0 || !strstr(err.text, faults[i][0]) ||
            !strstr(err.text, faults[i][1]))
            fail_msg("\"%s\" got: %s", faults[i][0], err.text);
    }
}

TEST(permit_covers_what_is_no_more_than_it)
{
    autorules struct rules permit = RULES("a.com", "*.b.com:443", "c.com:10-19", "c.com:20-30",
                                          "192.0.2.0/24:1-9/udp", "[2001:db8::/32]:22");
    const struct {
        const char *rule;
        bool covered;
    } cases[] = {
        {"a.com:443", true},
        {"a.com:444", false},
        {"a.com:443/udp", false},
        {"evil-a.com", false},
        {"a.com.evil.net", false},
        {"x.a.com", false},
        {"*.a.com", false},
        {"x.y.b.com:443", true},
        {"*.y.b.com:443", true},
        {"*.b.com:443", true},
        {"b.com:443", false},
        {"xb.com:443", false},
        {"*.com:443", false},
        {"x.b.com", false},
        {"c.com:15-30", true},
        {"c.com:9-30", false},
        {"c.com:10-31", false},
        {"192.0.2.128/25:2/udp", true},
        {"192.0.2.0/23:2/udp", false},
        {"192.0.3.1:2/udp", false},
        {"[2001:db8:1::1]:22", true},
        {"[2001:db9::1]:22", false},
        {"32.1.13.184:22", false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        autorules struct rules wanted = RULES(cases[i].rule);
        bool covered = true;
        for (size_t at = 0; at < wanted.count; at++)
            covered &= rules_cover(rules_items(&permit), wanted.items[at]);
        if (covered != cases[i].covered)
            fail_msg("%s", cases[i].rule);
    }
}

static void check_addresses(bool is_private, const char *const *texts)
{
    struct address address;
    for (; *texts; texts++)
        if (!address_parse(*texts, &address) || address_is_private(&address) != is_private)
            fail_msg("%s", *texts);
}

TEST(private_loopback_link_local_and_metadata_addresses_are_guarded)
{
    check_addresses(true, (const char *const[]){"0.0.0.0",
                                                "10.255.255.255",
                                                "100.100.100.200",
                                                "127.0.0.53",
                                                "168.63.129.16",
                                                "169.254.169.254",
                                                "172.31.0.1",
                                                "192.0.0.192",
                                                "192.168.1.1",
                                                "224.0.0.1",
                                                "255.255.255.255",
                                                "::",
                                                "::1",
                                                "::ffff:203.0.113.1",
                                                "fd00:ec2::254",
                                                "fe80::1",
                                                "ff02::1",
                                                "64:ff9b::169.254.169.254",
                                                "2002:a00:1::",
                                                NULL});
    check_addresses(false, (const char *const[]){"9.255.255.255", "11.0.0.0", "100.128.0.0", "172.32.0.0",
                                                 "203.0.113.1", "223.255.255.255", "2001:db8::1",
                                                 "64:ff9b::203.0.113.1", NULL});
}

RUN_TESTS(cmocka_unit_test(rule_has_one_normal_form), cmocka_unit_test(bad_rule_is_named_with_its_fault),
          cmocka_unit_test(permit_covers_what_is_no_more_than_it),
          cmocka_unit_test(private_loopback_link_local_and_metadata_addresses_are_guarded))
