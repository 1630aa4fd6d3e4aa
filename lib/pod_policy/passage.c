#include "lib/pod_policy/passage.h"

#include "lib/base/text.h"

json_t *peer_of_prefix(struct prefix prefix)
{
    prefix = prefix_network(prefix);
    return json_pack("{so}", "cidr",
                     json_sprintf("%s/%u", address_format(&prefix.address).text, prefix.length));
}

json_t *peer_parse(const char *text, struct error *err)
{
    struct prefix prefix;
    if (prefix_parse(text, &prefix))
        return peer_of_prefix(prefix);
    autofree char *copy = xstrdup(text);
    char *rest = copy;
    const char *namespace = strsep(&rest, ":");
    json_auto_t *labels = json_object();
    bool is_valid = is_dns_label(namespace);
    for (const char *pair = NULL; is_valid && (pair = strsep(&rest, ","));)
        is_valid = json_set_pair(labels, pair, err) == 0;
    if (is_valid)
        return json_pack("{ss sO}", "namespace", namespace, "labels", labels);
    error_fill(err, EINVAL, "\"%s\" is neither ADDRESS[/LENGTH] nor NAMESPACE[:KEY=VALUE,...]", text);
    return NULL;
}

json_t *passage_new(const json_t *peer, json_t *ports)
{
    json_t *passage = json_deep_copy(peer);
    json_object_set_new(passage, "ports", ports);
    return passage;
}

json_t *port_range(uint16_t protocol, unsigned first, unsigned last)
{
    return json_pack("{ss si so*}", "protocol", protocol == WARMCELL_UDP ? "UDP" : "TCP", "port", first,
                     "endPort", last > first ? json_integer(last) : NULL);
}

bool rule_is_in_cluster(const struct warmcell_rule *rule, const char *domain)
{
    const struct warmcell_rule all = {.kind = WARMCELL_RULE_SUBDOMAINS, .name = domain};
    return rule->name && (strcmp(rule->name, domain) == 0 || rule_has_name(&all, rule->name));
}

json_t *service_of_rule(const struct warmcell_rule *rule, const char *domain)
{
    if (rule->kind != WARMCELL_RULE_NAME)
        return NULL;
    autofree char *copy = xstrdup(rule->name);
    char *rest = copy;
    const char *service = strsep(&rest, ".");
    const char *namespace = strsep(&rest, ".");
    const char *tail = rest ? text_after(rest, "svc.") : NULL;
    if (!tail || strcmp(tail, domain) != 0 || !is_dns_label(service) || !is_dns_label(namespace))
        return NULL;
    return json_pack("{ss ss ss}", "service", service, "namespace", namespace, "name", rule->name);
}

static json_t *peer_of_rule(const struct warmcell_rule *rule, const char *domain)
{
    if (!rule->name)
        return peer_of_prefix(rule_prefix(rule));
    json_t *service = service_of_rule(rule, domain);
    return service ? service
                   : json_pack("{ss}", rule->kind == WARMCELL_RULE_NAME ? "name" : "below", rule->name);
}

json_t *passages_of_rules(rule_list rules, const char *domain)
{
    json_t *passages = json_array();
    json_auto_t *by_peer = json_object();
    for (; *rules; rules++) {
        json_auto_t *peer = peer_of_rule(*rules, domain);
        autofree char *key = json_dumps(peer, JSON_COMPACT);
        if (!DIG(by_peer, key)) {
            json_object_set_new(by_peer, key, passage_new(peer, json_array()));
            json_array_append(passages, DIG(by_peer, key));
        }
        json_array_append_new(DIG(by_peer, key, "ports"),
                              port_range((*rules)->protocol, (*rules)->first_port, (*rules)->last_port));
    }
    return passages;
}

static bool has_port(const json_t *ranges, const json_t *offered)
{
    json_int_t port = json_integer_value(DIG(offered, "port"));
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *range = json_array_get(ranges, i);
        const json_t *last = DIG(range, "endPort") ? DIG(range, "endPort") : DIG(range, "port");
        if (json_equal(DIG(range, "protocol"), DIG(offered, "protocol")) &&
            json_integer_value(DIG(range, "port")) <= port && port <= json_integer_value(last))
            return true;
    }
    return false;
}

int passage_resolve(json_t *passage, const json_t *service, struct error *err)
{
    const json_t *spec = DIG(service, "spec");
    if (strcmp(DIG_TEXT(spec, "type"), "ExternalName") == 0)
        return error_set(err, ENOTSUP, "it is only another name for %s", DIG_TEXT(spec, "externalName"));
    if (json_object_size(DIG(spec, "selector")))
        json_object_set(passage, "labels", DIG(spec, "selector"));
    if (strcmp(DIG_TEXT(spec, "clusterIP"), "None") == 0) /* its name leads straight to its pods */
        return 0;

    json_auto_t *targets = json_array();
    for (size_t i = 0; i < json_array_size(DIG(spec, "ports")); i++) {
        const json_t *offered = json_array_get(DIG(spec, "ports"), i);
        if (has_port(DIG(passage, "ports"), offered))
            json_array_append_new(targets, json_pack("{sO sO}", "protocol", DIG(offered, "protocol"), "port",
                                                     DIG(offered, "targetPort")));
    }
    if (!json_array_size(targets)) /* a policy would read that as every port */
        return error_set(err, ENOENT, "it has none of those ports");
    json_object_set(passage, "ports", targets);
    return 0;
}
