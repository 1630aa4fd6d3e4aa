#include "programs/cli/denials.h"

#include <inttypes.h>

#include "lib/base/log.h"
#include "lib/rules/rules.h"

enum {
    MOST_EXPLAINED = 20
};

void check_rules(const struct command *self, const struct strv *texts)
{
    autorules struct rules rules = {0};
    struct error err;
    if (rules_parse_all(&rules, strv_items(texts), texts->count, &err) < 0)
        command_misused(self, "%s", err.text);
}

char *denial_target(const PROTO(Denial) * denial)
{
    uint16_t protocol = strcmp(denial->protocol, "udp") == 0 ? WARMCELL_UDP : 0;
    return rule_write(denial->host, protocol, (uint16_t)denial->port, (uint16_t)denial->port);
}

char *denial_advice(const PROTO(Denial) * denial)
{
    if (denial->rule[0])
        return xformat("allow %s%s", denial->rule,
                       strcmp(denial->protocol, "dns") == 0 ? ", with a port unless that is 80 or 443" : "");
    if (strcmp(denial->reason, "private") == 0)
        return xstrdup("it resolves to a private address; add that to the pool's egress.private");
    return xstrdup("no rule can allow it");
}

void denials_explain(warmcell_sandbox *sandbox)
{
    automessage PROTO(DeniedResponse) *response = control_denied(sandbox, NULL);
    size_t count = response ? response->n_denials : 0;
    for (size_t i = 0; i < count && i < MOST_EXPLAINED; i++) {
        const PROTO(Denial) *denial = response->denials[i];
        autofree char *target = denial_target(denial);
        autofree char *advice = denial_advice(denial);
        log_warning("denied %s (%s, %" PRIu64 " %s): %s", target, denial->protocol, denial->count,
                    denial->count == 1 ? "time" : "times", advice);
    }
    if (count > MOST_EXPLAINED)
        log_warning("%zu more were denied", count - MOST_EXPLAINED);
}
