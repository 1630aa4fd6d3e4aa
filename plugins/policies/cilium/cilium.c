/* Rules as CiliumNetworkPolicy objects. The CRD accepts things that Cilium's agent then rejects, object and
 * all, so each rule has one kind of peer, no list is empty, and none has more ports than the agent takes. */
#include "lib/pod_policy/pod_policy.h"
#include "plugins/policies/cilium/closed.h"

enum {
    MOST_PORTS = 40
};

static json_t *ports_of(const json_t *passage)
{
    json_t *groups = json_array();
    for (size_t i = 0; i < json_array_size(DIG(passage, "ports")); i++) {
        if (i % MOST_PORTS == 0)
            json_array_append_new(groups, json_pack("{s[]}", "ports"));
        json_t *range = json_deep_copy(json_array_get(DIG(passage, "ports"), i));
        if (json_is_integer(DIG(range, "port"))) /* else it is a name */
            json_object_set_new(range, "port",
                                json_sprintf("%d", (int)json_integer_value(DIG(range, "port"))));
        json_array_append_new(DIG(json_array_get(groups, i / MOST_PORTS), "ports"), range);
    }
    return groups;
}

/* From Cilium 1.19, "**." is any depth. Before, it is one label, which only allows less. */
static json_t *name_of(const json_t *passage)
{
    if (DIG(passage, "below"))
        return json_pack("{so}", "matchPattern", json_sprintf("**.%s", DIG_TEXT(passage, "below")));
    return json_pack("{sO}", "matchName", DIG(passage, "name"));
}

static json_t *endpoints_of(const json_t *passage)
{
    json_t *labels = json_deep_copy(DIG(passage, "labels"));
    json_object_set(labels, "k8s:io.kubernetes.pod.namespace", DIG(passage, "namespace"));
    return json_pack("{so}", "matchLabels", labels);
}

static json_t *rule_with(const char *key, json_t *peer, const json_t *passage)
{
    return json_pack("{s[o] so}", key, peer, "toPorts", ports_of(passage));
}

static json_t *rule_in(const json_t *passage)
{
    if (DIG(passage, "cidr"))
        return rule_with("fromCIDR", json_incref(DIG(passage, "cidr")), passage);
    if (DIG(passage, "namespace"))
        return rule_with("fromEndpoints", endpoints_of(passage), passage);
    return rule_with("fromEntities", json_string("all"), passage);
}

static json_t *rule_out(const json_t *passage)
{
    if (DIG(passage, "cidr"))
        return rule_with("toCIDR", json_incref(DIG(passage, "cidr")), passage);
    if (DIG(passage, "service"))
        return rule_with("toServices",
                         json_pack("{s{sO sO}}", "k8sService", "serviceName", DIG(passage, "service"),
                                   "namespace", DIG(passage, "namespace")),
                         passage);
    if (DIG(passage, "namespace"))
        return rule_with("toEndpoints", endpoints_of(passage), passage);
    return rule_with("toFQDNs", name_of(passage), passage);
}

/* Only the allowed names may be looked up, or look-ups would be a way out. */
static json_t *rules_out(const struct permission *permission)
{
    json_t *rules = json_array();
    json_auto_t *names = json_array();
    for (size_t i = 0; i < json_array_size(permission->egress); i++) {
        const json_t *passage = json_array_get(permission->egress, i);
        json_array_append_new(rules, rule_out(passage));
        if (DIG(passage, "name") || DIG(passage, "below"))
            json_array_append_new(names, name_of(passage));
    }
    if (json_array_size(names)) {
        json_t *lookups = rule_out(permission->dns);
        json_object_set_new(json_array_get(DIG(lookups, "toPorts"), 0), "rules",
                            json_pack("{sO}", "dns", names));
        json_array_append_new(rules, lookups);
    }
    if (!json_array_size(rules)) /* this allows nothing, and makes that the default */
        json_array_append_new(rules, json_object());
    return rules;
}

static json_t *spec_of(const struct permission *permission)
{
    json_t *spec = json_pack("{s{sO} so}", "endpointSelector", "matchLabels", permission->labels, "egress",
                             rules_out(permission));
    if (!permission->ingress)
        return spec;
    json_object_set_new(spec, "ingress", json_array());
    for (size_t i = 0; i < json_array_size(permission->ingress); i++)
        json_array_append_new(DIG(spec, "ingress"), rule_in(json_array_get(permission->ingress, i)));
    json_auto_t *closed = closed_ranges(permission->exempt);
    if (json_array_size(closed))
        json_object_set_new(spec, "egressDeny", json_pack("[{sO}]", "toCIDR", closed));
    return spec;
}

static int32_t open_instance(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    static const struct dialect dialect = {.api_version = "cilium.io/v2",
                                           .kind = "CiliumNetworkPolicy",
                                           .plural = "ciliumnetworkpolicies",
                                           .if_unknown =
                                               "; install Cilium, or use the policy \"networkpolicy\"",
                                           .has_names = true,
                                           .spec = spec_of};
    return pod_policy_open(host, &dialect, self, failure);
}

static const struct warmcell_policy calls = {POD_POLICY_CALLS(open_instance)};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_POLICY),
    .name = "cilium",
    .version = WARMCELL_VERSION,
    .summary = "for pods, as CiliumNetworkPolicy objects: addresses, names and the cluster's services",
    .calls = &calls.common,
    .options = pod_policy_options,
};
