#include <ctype.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/rules/rules.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

enum {
    LONGEST_LABEL = 63,
    LONGEST_TEXT = 2048,
};

/* A rule as it was written. */
struct written {
    struct warmcell_rule rule; /* with port 0 when it has none */
    char name[LONGEST_NAME + 1];
};

/* NULL when there is nothing wrong with it. */
static const char *fault_of_name(const char *name)
{
    if (name[strspn(name, NAME_CHARACTERS)])
        return "a name has only letters, digits, '-', '_' and '.'";
    if (strlen(name) > LONGEST_NAME)
        return "a name is at most 253 characters";
    const char *label = name;
    for (const char *end = NULL; (end = strchrnul(label, '.')); label = end + 1) {
        if (end == label || end - label > LONGEST_LABEL)
            return "each part of a name is 1 to 63 characters";
        if (!*end)
            break;
    }
    /* Programs read 1.2.3 and 0x7f000001 as addresses. */
    const char *hex = text_after(label, "0x");
    if (hex ? !hex[strspn(hex, "0123456789abcdef")] : !label[strspn(label, "0123456789")])
        return "an IPv4 address is four numbers from 0 to 255, with no leading zeros";
    return NULL;
}

bool name_is_valid(const char *name)
{
    return !fault_of_name(name);
}

static int parse_name(const char *host, struct written *written, struct error *err)
{
    const char *name = text_after(host, "*.") ? host + 2 : host;
    if (strchr(name, '*'))
        return error_set(err, EINVAL, "a wildcard stands only at the start of a name, as in *.example.com");
    if (host[0] == '.' && name_is_valid(host + 1))
        return error_set(err, EINVAL, "for the names below it, write \"*%s\"", host);
    if (fault_of_name(name))
        return error_set(err, EINVAL, "%s", fault_of_name(name));
    written->rule.kind = name == host ? WARMCELL_RULE_NAME : WARMCELL_RULE_SUBDOMAINS;
    snprintf(written->name, sizeof written->name, "%s", name);
    return 0;
}

static int take_prefix(const struct prefix *prefix, struct warmcell_rule *rule, struct error *err)
{
    static const struct prefix mapped = {{AF_INET6, {[10] = 0xff, 0xff}}, 96};
    struct prefix network = prefix_network(*prefix);
    if (!address_equal(&network.address, &prefix->address))
        return error_set(err, EINVAL, "the range that holds this address is %s",
                         prefix_format(&network).text);
    if (prefix_contains(&mapped, prefix))
        return error_set(err, EINVAL, "write an IPv4 address as such");
    rule->kind = prefix->address.family == AF_INET ? WARMCELL_RULE_IPV4 : WARMCELL_RULE_IPV6;
    rule->prefix_length = prefix->length;
    memcpy(rule->address, prefix->address.bytes, sizeof rule->address);
    return 0;
}

static int parse_host(char *host, struct written *written, struct error *err)
{
    struct prefix prefix;
    size_t length = strlen(host);
    if (length > 1 && host[length - 1] == '.')
        host[length - 1] = '\0';
    if (!host[0])
        return error_set(err, EINVAL, "it has no host; write HOST[:PORT[-PORT]][/udp]");
    if (host[0] == '[') { /* a length may stand inside the brackets or after them */
        char *close = strchr(host, ']');
        bool closed = close && (!close[1] || close[1] == '/');
        if (closed)
            memmove(close, close + 1, strlen(close));
        if (!closed || !prefix_parse(host + 1, &prefix) || prefix.address.family != AF_INET6)
            return error_set(err, EINVAL, "brackets hold an IPv6 address or range, like [2001:db8::/32]");
    } else if (!prefix_parse(host, &prefix)) {
        return strchr(host, '/') ? error_set(err, EINVAL, "a range is ADDRESS/LENGTH, like 192.0.2.0/24")
                                 : parse_name(host, written, err);
    }
    return take_prefix(&prefix, &written->rule, err);
}

static int parse_ports(const char *text, struct warmcell_rule *rule, struct error *err)
{
    const char *dash = strchrnul(text, '-');
    const char *second = *dash ? dash + 1 : text;
    unsigned first = 0;
    unsigned last = 0;
    if (!decimal_parse(text, (size_t)(dash - text), UINT16_MAX, &first) ||
        !decimal_parse(second, strlen(second), UINT16_MAX, &last) || !first)
        return error_set(err, EINVAL, "after the colon comes a port from 1 to 65535, or FIRST-LAST");
    if (first > last)
        return error_set(err, EINVAL, "the first port is above the last");
    rule->first_port = (uint16_t)first;
    rule->last_port = (uint16_t)last;
    return 0;
}

static bool cut_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text);
    if (length < strlen(suffix) || strcmp(text + length - strlen(suffix), suffix) != 0)
        return false;
    text[length - strlen(suffix)] = '\0';
    return true;
}

/* `text` is trimmed and in lower case. */
static int parse(const char *text, struct written *written, struct error *err)
{
    autofree char *host = xstrdup(text);
    *written = (struct written){.rule.protocol = cut_suffix(host, "/udp") ? WARMCELL_UDP : WARMCELL_TCP};
    if (written->rule.protocol == WARMCELL_TCP)
        cut_suffix(host, "/tcp");
    for (const char *at = host; *at; at++) {
        if (!isascii(*at))
            return error_set(err, EINVAL, "write a name in ASCII, in its xn-- form if it has one");
        if (*at == ' ' || *at == ',')
            return error_set(err, EINVAL, "a rule has no space or comma; give each rule by itself");
    }

    const char *bracket = strrchr(host, ']');
    char *colon = strchr(bracket ? bracket : host, ':');
    if (colon && !bracket && strchr(colon + 1, ':'))
        return error_set(err, EINVAL,
                         "it has more than one colon; IPv6 goes in brackets, like [2001:db8::1]:443");
    if (colon)
        *colon = '\0';
    if (parse_host(host, written, err) < 0)
        return error_result(err);
    return colon ? parse_ports(colon + 1, &written->rule, err) : 0;
}

char *rule_write(const char *host, uint16_t protocol, uint16_t first_port, uint16_t last_port)
{
    char ports[16] = "";
    if (first_port)
        snprintf(ports, sizeof ports, first_port == last_port ? ":%u" : ":%u-%u", first_port, last_port);
    return xformat(strchr(host, ':') ? "[%s]%s%s" : "%s%s%s", host, ports,
                   protocol == WARMCELL_UDP ? "/udp" : "");
}

static char *normal_form(const struct written *written)
{
    const struct warmcell_rule *rule = &written->rule;
    struct prefix prefix = rule_prefix(rule);
    autofree char *host = xformat("%s%s", rule->kind == WARMCELL_RULE_SUBDOMAINS ? "*." : "",
                                  written->name[0] ? written->name : prefix_format(&prefix).text);
    return rule_write(host, rule->protocol, rule->first_port, rule->last_port);
}

/* For a URL, with or without its scheme, or git's USER@HOST:PATH: the rule that reaches it. Else NULL. */
static char *rule_for_url(const char *text)
{
    static const struct {
        const char *scheme;
        uint16_t port;
    } schemes[] = {{"ssh://", 22}, {"git+ssh://", 22}, {"git://", 9418}, {"ftp://", 21}};
    const char *separator = strstr(text, "://");
    const char *start = separator ? separator + 3 : text;
    autofree char *authority = xstrndup(start, strcspn(start, "/?#"));
    const char *user = strrchr(authority, '@');
    char *host = user ? (char *)user + 1 : authority;
    uint16_t port = 0;
    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
        if (text_after(text, schemes[i].scheme))
            port = schemes[i].port;
    if (!separator && user && strchr(host, ':')) {
        *strchr(host, ':') = '\0';
        port = 22;
    }

    struct written written;
    struct error unused;
    const char *path = start + strlen(authority);
    if (parse(host, &written, &unused) < 0 || (!separator && !written.name[0] && *path && isdigit(path[1])))
        return NULL;
    if (!written.rule.first_port)
        written.rule.first_port = written.rule.last_port = port;
    return normal_form(&written);
}

static char *tidy(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    char *result = xstrndup(text, length);
    for (char *at = result; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return result;
}

static int refuse(const char *text, const char *tidied, struct error *err)
{
    autofree char *better = rule_for_url(tidied);
    if (better)
        error_fill(err, EINVAL, "a rule is not a URL; write \"%s\"", better);
    autofree char *shown = xstrndup(text, 300);
    text_make_printable(shown);
    return error_wrap(err, "bad rule \"%s\"", shown);
}

int rules_parse(struct rules *rules, const char *text, struct error *err)
{
    if (strlen(text) > LONGEST_TEXT) {
        error_fill(err, EINVAL, "it is too long");
        return refuse(text, "", err);
    }
    autofree char *tidied = tidy(text);
    struct written written;
    if (parse(tidied, &written, err) < 0)
        return refuse(text, tidied, err);

    autofree char *normal = normal_form(&written);
    struct warmcell_rule *rule = &written.rule;
    rule->text = normal;
    rule->name = written.name[0] ? written.name : NULL;
    if (!rule->first_port) {
        rule->first_port = rule->last_port = 80;
        rules_add(rules, rule);
        rule->first_port = rule->last_port = 443;
    }
    rules_add(rules, rule);
    return 0;
}

int rules_parse_all(struct rules *rules, const char *const *texts, size_t count, struct error *err)
{
    if (count > MAX_RULES)
        return error_set(err, E2BIG, "there are %zu allow rules, and the limit is %d", count, MAX_RULES);
    for (size_t i = 0; i < count; i++)
        if (rules_parse(rules, texts[i], err) < 0)
            return error_result(err);
    return 0;
}
