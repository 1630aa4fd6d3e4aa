/* What a pod may reach, or be reached from, in terms that no kind of policy object has yet. A passage is a
 * JSON object with "ports", as a NetworkPolicy writes them, and a peer:
 *
 *   {"cidr"}                                     addresses
 *   {"namespace", "labels"}                      pods
 *   {"namespace", "labels", "service", "name"}   a service's pods; without "labels" if it selects none
 *   {"name"}, {"below"}                          a name, and all names below one
 *   {}                                           anyone */
#pragma once

#include "lib/kube/document.h"
#include "lib/rules/rules.h"

/* ADDRESS[/LENGTH], or NAMESPACE[:KEY=VALUE,...]. */
json_t *peer_parse(const char *text, struct error *err);
NEVER_NULL json_t *peer_of_prefix(struct prefix prefix);

/* Takes over `ports`, and copies `peer`. */
NEVER_NULL json_t *passage_new(const json_t *peer, json_t *ports);
NEVER_NULL json_t *port_range(uint16_t protocol, unsigned first, unsigned last);
#define TCP_PORT(number) port_range(WARMCELL_TCP, number, number)

/* Whether the rule names something in the cluster's own domain. */
bool rule_is_in_cluster(const struct warmcell_rule *rule, const char *domain);
/* The peer for SERVICE.NAMESPACE.svc.DOMAIN, with no labels yet; NULL for any other rule. */
json_t *service_of_rule(const struct warmcell_rule *rule, const char *domain);

/* One passage for each host of the rules. Those of services still have the service's ports. */
NEVER_NULL json_t *passages_of_rules(rule_list rules, const char *domain);
/* Gives such a passage the labels and ports of the pods behind the Service, since a filter sees a packet
 * after it has been sent on to one of them. Fails when that leaves nothing. */
int passage_resolve(json_t *passage, const json_t *service, struct error *err);
