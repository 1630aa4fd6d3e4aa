/* A policy of ABI 1.0, for sandboxes with no network. As its denials, it gives back the last rule that it
 * got. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <warmcell/policy.h>

struct policy {
    const struct warmcell_host *host;
    char name[256];
    struct warmcell_denial denial;
};

static int32_t open_policy(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    struct policy *policy = *self = calloc(1, sizeof *policy);
    if (!policy)
        return -ENOMEM;
    policy->host = host;
    policy->denial = (struct warmcell_denial){.size = sizeof policy->denial, .host = policy->name};
    return 0;
}

static int32_t describe(void *self, const struct warmcell_egress *egress, struct warmcell_policy_info *info,
                        struct warmcell_message *failure)
{
    (void)self, (void)egress, (void)failure;
    info->attachments = WARMCELL_ATTACHMENT_NONE;
    info->rule_kinds = WARMCELL_RULE_NAME;
    return 0;
}

static int32_t finish(struct policy *policy, warmcell_op op, const void *result)
{
    policy->host->finished(policy->host, op, 0, NULL, result);
    return 0;
}

static int32_t attach(void *self, warmcell_op op, const struct warmcell_attach_spec *spec)
{
    const struct warmcell_network network = {.size = sizeof network, .attachment = spec->attachment};
    return finish(self, op, &network);
}

static int32_t apply(void *self, warmcell_op op, const char *id, const struct warmcell_rule *const *rules)
{
    (void)id;
    struct policy *policy = self;
    for (; *rules; rules++) {
        snprintf(policy->name, sizeof policy->name, "%s", (*rules)->name);
        policy->denial.protocol = (*rules)->protocol;
        policy->denial.port = (*rules)->first_port;
        policy->denial.count++;
    }
    return finish(policy, op, NULL);
}

static int32_t denied(void *self, warmcell_op op, const char *id)
{
    (void)id;
    struct policy *policy = self;
    const struct warmcell_denial *const entries[] = {&policy->denial, NULL};
    return finish(policy, op,
                  &(struct warmcell_denials){.size = sizeof(struct warmcell_denials), .entries = entries});
}

static int32_t detach(void *self, warmcell_op op, const char *id)
{
    (void)id;
    return finish(self, op, NULL);
}

static const struct warmcell_policy calls = {
    .common = {.size = sizeof calls, .open = open_policy, .close = free},
    .describe = describe,
    .attach = attach,
    .apply = apply,
    .denied = denied,
    .detach = detach,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_POLICY),
    .name = "old-policy",
    .version = "1",
    .calls = &calls.common,
};
