#pragma once

#include "lib/base/random.h"
#include "lib/kube/names.h"
#include "lib/kube/watch.h"
#include "lib/pod_policy/pod_policy.h"

#define TIMEOUT (8 * SECOND) /* a little less than the core has for an apply() */

struct resolution;
struct trial;

struct pod_policy {
    const struct warmcell_host *host;
    const struct dialect *dialect;
    struct kube *kube;
    const char *namespace;
    const char *domain;
    char *collection; /* the path of its objects */
    char *base_policy_name;
    json_t *manager; /* a peer; NULL until its address is known */
    json_t *clients; /* peers */
    json_t *dns;
    json_t *exempt; /* peers with "cidr" */
    struct rules always;
    struct address address; /* the manager's, as pods see it */
    bool is_private;

    warmcell_op reconciling;
    struct kube_call *call;
    struct resolution *resolution;
    struct trial *trial;

    json_t *base_policy;   /* the object as it should be */
    json_t *accepted_spec; /* as the server has stored it */
    bool is_guarded;       /* the cluster has it */
    bool is_unseen;        /* by the list that is under way */
    bool is_suspect;       /* the watch showed something else during a write */
    struct kube_call *write;
    warmcell_handle repair;
    struct watch *watch;
    void *members;
};

/* A sandbox. */
struct member {
    struct pod_policy *policy;
    char id[SANDBOX_ID_LENGTH + 1];
    json_t *owners; /* the reference to its pod, once that has been asked for */
    bool may_have_object;
    warmcell_op op;
    bool is_attaching, is_detaching;
    json_t *egress; /* on its way to the cluster */
    struct kube_call *call;
    struct resolution *resolution;
};

/* objects.c */

/* For one sandbox, or with no `id` for the pool. */
NEVER_NULL json_t *object_new(const struct pod_policy *policy, const char *id, struct permission permission);
/* Creates or replaces it. */
void object_write(struct pod_policy *policy, struct kube_call **slot, const json_t *object,
                  void (*done)(void *context, const struct kube_reply *reply), void *context);
NEVER_NULL char *object_path(const struct pod_policy *policy, const char *name);
void object_delete(struct pod_policy *policy, struct kube_call **slot, const char *id,
                   void (*done)(void *context, const struct kube_reply *reply), void *context);

/* members.c */

struct member *member_find(const struct pod_policy *policy, const char *id);
NEVER_NULL struct member *member_add(struct pod_policy *policy, const char *id);
void member_free(struct member *member);

/* services.c */

struct resolved {
    json_t *passages;            /* NULL after a failure */
    const struct error *failure; /* or else why a service was left out; may be NULL */
};

/* Turns rules into passages. It calls back, perhaps before it returns, when `*slot` is empty again. */
void resolution_start(struct resolution **slot, struct pod_policy *policy, rule_list rules,
                      void (*done)(void *context, struct resolved result), void *context);
void resolution_cancel(struct resolution **slot);

/* trial.c */

/* Finds out whether the cluster enforces policies. `failure` is NULL when it does. */
void trial_start(struct pod_policy *policy,
                 void (*done)(struct pod_policy *policy, const struct error *failure));
/* The egress for a sandbox that is being attached, if it is the one that should get through; else NULL. */
json_t *trial_take_pass(struct pod_policy *policy);
/* KEY=VALUE for a sandbox that is being attached, if it is a canary; else NULL. */
char *trial_label(const struct pod_policy *policy);
void trial_free(struct trial *trial);
