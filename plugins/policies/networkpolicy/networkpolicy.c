/* Rules as the NetworkPolicy objects of Kubernetes, which most network plugins enforce. */
#include "lib/pod_policy/pod_policy.h"

/* NULL stands for anyone. */
static json_t *peers_of(const json_t *passage)
{
    if (DIG(passage, "cidr"))
        return json_pack("[{s{sO}}]", "ipBlock", "cidr", DIG(passage, "cidr"));
    if (!DIG(passage, "namespace"))
        return NULL;
    return json_pack("[{s{s{sO}} s{sO}}]", "namespaceSelector", "matchLabels", "kubernetes.io/metadata.name",
                     DIG(passage, "namespace"), "podSelector", "matchLabels", DIG(passage, "labels"));
}

static json_t *rule_in(const json_t *passage)
{
    return json_pack("{so* sO}", "from", peers_of(passage), "ports", DIG(passage, "ports"));
}

/* No way out is for anyone, so a passage that has no peers here makes no rule. */
static json_t *rule_out(const json_t *passage)
{
    return json_pack("{so sO}", "to", peers_of(passage), "ports", DIG(passage, "ports"));
}

static json_t *spec_of(const struct permission *permission)
{
    json_t *ingress = permission->ingress ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(permission->ingress); i++)
        json_array_append_new(ingress, rule_in(json_array_get(permission->ingress, i)));

    json_t *egress = json_array();
    bool has_names = false;
    for (size_t i = 0; i < json_array_size(permission->egress); i++) {
        json_array_append_new(egress, rule_out(json_array_get(permission->egress, i)));
        has_names = has_names || DIG(json_array_get(permission->egress, i), "name");
    }
    if (has_names)
        json_array_append_new(egress, rule_out(permission->dns));
    return json_pack("{s{sO} s[s*s] so* so}", "podSelector", "matchLabels", permission->labels, "policyTypes",
                     ingress ? "Ingress" : NULL, "Egress", "ingress", ingress, "egress", egress);
}

static int32_t open_instance(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    static const struct dialect dialect = {.api_version = "networking.k8s.io/v1",
                                           .kind = "NetworkPolicy",
                                           .plural = "networkpolicies",
                                           .if_unknown = "",
                                           .spec = spec_of};
    return pod_policy_open(host, &dialect, self, failure);
}

static const struct warmcell_policy calls = {POD_POLICY_CALLS(open_instance)};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_POLICY),
    .name = "networkpolicy",
    .version = WARMCELL_VERSION,
    .summary = "for pods, as NetworkPolicy objects: addresses and the cluster's services, but no other names",
    .calls = &calls.common,
    .options = pod_policy_options,
};
