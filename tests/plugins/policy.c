/* A policy that guards nothing. It logs each call. On request it spoils the first of one kind, or sends
 * canaries. */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warmcell/policy.h>

struct witness {
    const struct warmcell_host *host;
    int64_t matching_calls;
    warmcell_op reconcile;
    unsigned canaries; /* that are out */
    bool all_held;
};

static int32_t witness_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    struct witness *witness = *self = malloc(sizeof *witness);
    if (!witness)
        return -ENOMEM;
    *witness = (struct witness){.host = host};
    return 0;
}

static int32_t witness_describe(void *self, const struct warmcell_egress *egress,
                                struct warmcell_policy_info *info, struct warmcell_message *failure)
{
    (void)egress, (void)failure;
    const struct warmcell_host *host = ((struct witness *)self)->host;
    info->attachments =
        host->option_integer(host, "pods") ? WARMCELL_ATTACHMENT_POD : WARMCELL_ATTACHMENT_NONE;
    info->rule_kinds = WARMCELL_RULE_NAME;
    return 0;
}

static int32_t answer(struct witness *witness, warmcell_op op, const char *call, const char *id,
                      const void *result)
{
    const struct warmcell_host *host = witness->host;
    bool fails = strcmp(host->option_string(host, "fail_first"), call) == 0 &&
                 witness->matching_calls++ == host->option_integer(host, "spare");
    char line[128];
    const char *how = fails ? host->option_string(host, "how") : "ok";
    snprintf(line, sizeof line, "%s %s %s", call, id, how);
    host->log(host, WARMCELL_LOG_INFO, line);
    if (strcmp(how, "ok") == 0 || strcmp(how, "twice") == 0)
        host->finished(host, op, 0, NULL, result);
    if (strcmp(how, "failed") == 0 || strcmp(how, "twice") == 0)
        host->finished(host, op, -EIO, "as the test asked", result);
    return 0;
}

static void canary_returned(void *argument, int32_t outcome, const char *message)
{
    struct witness *witness = argument;
    const struct warmcell_host *host = witness->host;
    char line[512];
    snprintf(line, sizeof line, "canary %d: %s", outcome, message);
    host->log(host, WARMCELL_LOG_INFO, line);
    witness->all_held &= outcome == 1;
    if (--witness->canaries == 0)
        host->finished(host, witness->reconcile, witness->all_held ? 0 : -EPERM, "a canary was not held",
                       NULL);
}

static int32_t witness_reconcile(void *self, warmcell_op op, const char *const *keep)
{
    struct witness *witness = self;
    const struct warmcell_host *host = witness->host;
    witness->reconcile = op;
    witness->all_held = true;
    for (const char *const *at = host->option_strings(host, "canaries"); *at; at++, witness->canaries++)
        host->canary(host, *at, (uint32_t)host->option_integer(host, "canary_port"), canary_returned, self);
    return witness->canaries ? 0 : answer(self, op, "reconcile", keep[0] ? keep[0] : "-", NULL);
}

static int32_t witness_attach(void *self, warmcell_op op, const struct warmcell_attach_spec *spec)
{
    const struct warmcell_network network = {.size = sizeof network, .attachment = spec->attachment};
    return answer(self, op, "attach", spec->id, &network);
}

static int32_t witness_apply(void *self, warmcell_op op, const char *id,
                             const struct warmcell_rule *const *rules)
{
    (void)rules;
    return answer(self, op, "apply", id, NULL);
}

static int32_t witness_denied(void *self, warmcell_op op, const char *id)
{
    const struct warmcell_denials none = {.size = sizeof none};
    return answer(self, op, "denied", id, &none);
}

static int32_t witness_detach(void *self, warmcell_op op, const char *id)
{
    return answer(self, op, "detach", id, NULL);
}

static const struct warmcell_option options[] = {
    {.name = "fail_first", .type = WARMCELL_OPTION_STRING, .default_value = ""},
    {.name = "how", .type = WARMCELL_OPTION_STRING, .default_value = "failed", .help = "or hung, or twice"},
    {.name = "spare", .type = WARMCELL_OPTION_INTEGER, .help = "calls of that kind that succeed before it"},
    {.name = "pods", .type = WARMCELL_OPTION_BOOL},
    {.name = "canaries", .type = WARMCELL_OPTION_STRINGS, .help = "addresses that must be out of reach"},
    {.name = "canary_port", .type = WARMCELL_OPTION_INTEGER},
    {0},
};

static const struct warmcell_policy calls = {
    .common = {.size = sizeof calls, .open = witness_open, .close = free},
    .describe = witness_describe,
    .reconcile = witness_reconcile,
    .attach = witness_attach,
    .apply = witness_apply,
    .denied = witness_denied,
    .detach = witness_detach,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_POLICY),
    .name = "witness",
    .version = "1",
    .calls = &calls.common,
    .options = options,
};
