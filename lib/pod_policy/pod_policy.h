/* A policy for pods, but for the kind of object that it writes. A pool has one base policy, which closes
 * all its pods, and a sandbox with rules of its own has one more. */
#pragma once

#include "lib/base/clock.h"
#include "lib/kube/access.h"
#include "lib/pod_policy/passage.h"

/* What one object says. */
struct permission {
    json_t *labels;  /* of the pods that it is for */
    json_t *ingress; /* passages; NULL unless it is the base policy */
    json_t *egress;
    json_t *dns; /* the passage to the cluster's resolvers */
    /* For the base policy: the ranges that its pods may be given, though they are private. */
    const json_t *exempt;
};

struct dialect {
    const char *api_version, *kind, *plural;
    const char *if_unknown; /* what to do when the cluster has no such kind */
    bool has_names;         /* it can follow a name outside the cluster, and a service with no selector */
    json_t *(*spec)(const struct permission *permission);
};

int32_t pod_policy_open(const struct warmcell_host *host, const struct dialect *dialect, void **self,
                        struct warmcell_message *failure);
void pod_policy_close(void *self);
int32_t pod_policy_describe(void *self, const struct warmcell_egress *egress,
                            struct warmcell_policy_info *info, struct warmcell_message *failure);
int32_t pod_policy_accepts(void *self, const struct warmcell_rule *rule, struct warmcell_message *failure);
int32_t pod_policy_start(void *self, const struct warmcell_policy_setup *setup,
                         struct warmcell_message *failure);
int32_t pod_policy_reconcile(void *self, warmcell_op op, const char *const *keep);
int32_t pod_policy_attach(void *self, warmcell_op op, const struct warmcell_attach_spec *spec);
int32_t pod_policy_apply(void *self, warmcell_op op, const char *id,
                         const struct warmcell_rule *const *rules);
int32_t pod_policy_detach(void *self, warmcell_op op, const char *id);
int32_t pod_policy_retire(void *self, struct warmcell_message *failure);

#define POD_POLICY_CALLS(opener) \
    .common = {.size = sizeof(struct warmcell_policy), .open = (opener), .close = pod_policy_close}, \
    .describe = pod_policy_describe, .accepts = pod_policy_accepts, .start = pod_policy_start, \
    .reconcile = pod_policy_reconcile, .attach = pod_policy_attach, .apply = pod_policy_apply, \
    .detach = pod_policy_detach, .retire = pod_policy_retire

extern const struct warmcell_option pod_policy_options[];
