/* The options, and which rules can be enforced. */
#include "lib/base/tree.h"
#include "lib/plugin/report.h"
#include "lib/pod_policy/internal.h"

enum {
    DNS_PORT = 53
};

const struct warmcell_option pod_policy_options[] = {
    ACCESS_OPTIONS,
    {.name = "manager",
     .type = WARMCELL_OPTION_STRING,
     .help = "who may use the bootstrap port: NAMESPACE[:KEY=VALUE,...] or ADDRESS[/LENGTH]; by default "
             "manager_address"},
    {.name = "manager_address",
     .type = WARMCELL_OPTION_STRING,
     .help = "the manager's address as pods see it; by default the one from which it reaches the API server"},
    {.name = "clients",
     .type = WARMCELL_OPTION_STRINGS,
     .help = "who may connect to a guest, each written like `manager`; by default anyone"},
    {.name = "dns",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "kube-system:k8s-app=kube-dns",
     .help = "the cluster's resolvers, written like `manager`"},
    {.name = "cluster_domain",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "cluster.local",
     .help = "the end of the names of services"},
    {.name = "canary_port",
     .type = WARMCELL_OPTION_INTEGER,
     .maximum = UINT16_MAX,
     .help = "where the manager listens for the canaries; by default any free port"},
    {.name = "insecure_skip_canary",
     .type = WARMCELL_OPTION_BOOL,
     .default_value = "false",
     .help = "serve claims with no proof that the cluster enforces policies"},
    {0},
};

static int read_options(struct pod_policy *self, struct error *err)
{
    const struct warmcell_host *host = self->host;
    const char *manager = host->option_string(host, "manager");
    const char *address = host->option_string(host, "manager_address");
    self->domain = host->option_string(host, "cluster_domain");
    if (!name_is_valid(self->domain))
        return error_set(err, EINVAL, "cluster_domain: \"%s\" is not a name in lower case", self->domain);
    if (address && (!address_parse(address, &self->address) || address_is_any(&self->address)))
        return error_set(err, EINVAL, "manager_address: \"%s\" is not the numeric address of a host",
                         address);
    self->manager = manager ? peer_parse(manager, err) : NULL;
    if (manager && !self->manager)
        return error_wrap(err, "manager");

    json_auto_t *dns = peer_parse(host->option_string(host, "dns"), err);
    if (!dns)
        return error_wrap(err, "dns");
    self->dns =
        passage_new(dns, json_pack("[oo]", port_range(WARMCELL_UDP, DNS_PORT, DNS_PORT), TCP_PORT(DNS_PORT)));
    self->clients = json_array();
    for (const char *const *text = host->option_strings(host, "clients"); *text; text++)
        if (json_array_append_new(self->clients, peer_parse(*text, err)) < 0)
            return error_wrap(err, "clients");
    if (!json_array_size(self->clients))
        json_array_append_new(self->clients, json_object());
    return 0;
}

void pod_policy_close(void *policy)
{
    struct pod_policy *self = policy;
    for (char *id = NULL; (id = tree_any(&self->members));)
        member_free(CONTAINER_OF(id, struct member, id));
    resolution_cancel(&self->resolution);
    trial_free(self->trial);
    watch_stop(self->watch);
    kube_close(self->kube);
    json_t *all[] = {self->manager, self->clients,     self->dns,
                     self->exempt,  self->base_policy, self->accepted_spec};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        json_decref(all[i]);
    rules_clear(&self->always);
    free(self->base_policy_name);
    free(self->collection);
    free(self);
}

int32_t pod_policy_open(const struct warmcell_host *host, const struct dialect *dialect, void **policy,
                        struct warmcell_message *failure)
{
    struct error err;
    struct pod_policy *self = xmalloc(sizeof *self);
    *self = (struct pod_policy){.host = host, .dialect = dialect};
    self->kube = read_options(self, &err) < 0 ? NULL : kube_open(host, &err);
    if (!self->kube) {
        pod_policy_close(self);
        return report_failure(failure, &err);
    }
    self->namespace = kube_access(self->kube)->namespace;
    self->collection =
        xformat("/apis/%s/namespaces/%s/%s", dialect->api_version, self->namespace, dialect->plural);
    self->base_policy_name = xformat(NAME_PREFIX "pool-%s", host->owner);
    *policy = self;
    return 0;
}

int32_t pod_policy_describe(void *policy, const struct warmcell_egress *egress,
                            struct warmcell_policy_info *info, struct warmcell_message *failure)
{
    (void)failure;
    struct pod_policy *self = policy;
    rules_extend(&self->always, egress->always);
    self->exempt = json_array();
    const rule_list lists[] = {egress->always, egress->permit, egress->private_ranges};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (rule_list at = lists[i]; *at; at++)
            if (!(*at)->name)
                json_array_append_new(self->exempt, peer_of_prefix(rule_prefix(*at)));
    info->attachments = WARMCELL_ATTACHMENT_POD;
    info->rule_kinds =
        WARMCELL_RULE_NAME | WARMCELL_RULE_SUBDOMAINS | WARMCELL_RULE_IPV4 | WARMCELL_RULE_IPV6;
    return 0;
}

int32_t pod_policy_accepts(void *policy, const struct warmcell_rule *rule, struct warmcell_message *failure)
{
    const struct pod_policy *self = policy;
    json_auto_t *service = service_of_rule(rule, self->domain);
    struct error err;
    if (!rule->name || service)
        return 0;
    if (rule_is_in_cluster(rule, self->domain))
        error_fill(&err, ENOTSUP, "a name in the cluster must be one service: SERVICE.NAMESPACE.svc.%s",
                   self->domain);
    else if (!self->dialect->has_names)
        error_fill(
            &err, ENOTSUP,
            "a %s cannot enforce a rule by name, except SERVICE.NAMESPACE.svc.%s; allow its addresses, or "
            "use the policy \"cilium\"",
            self->dialect->kind, self->domain);
    else if (rule->kind == WARMCELL_RULE_SUBDOMAINS && strlen(rule->name) + strlen("x.") > LONGEST_NAME)
        error_fill(&err, EINVAL, "no name is short enough to lie below it");
    else
        return 0;
    return report_failure(failure, &err);
}

int32_t pod_policy_start(void *policy, const struct warmcell_policy_setup *setup,
                         struct warmcell_message *failure)
{
    (void)failure;
    struct pod_policy *self = policy;
    self->is_private = setup->flags & WARMCELL_POLICY_PRIVATE;
    if (self->host->option_integer(self->host, "insecure_skip_canary"))
        self->host->log(
            self->host, WARMCELL_LOG_WARNING,
            "insecure_skip_canary is set: if the cluster ignores policies, sandboxes reach everything");
    return 0;
}
