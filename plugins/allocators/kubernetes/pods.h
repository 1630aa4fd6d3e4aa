/* The pods of one pool. */
#pragma once

#include <sys/queue.h>
#include <warmcell/allocator.h>

#include "lib/base/random.h"
#include "lib/kube/watch.h"
#include "plugins/allocators/kubernetes/condition.h"

struct fleet {
    const struct warmcell_host *host;
    struct kube *kube;
    const char *namespace;
    char *collection; /* the path of its pods */
    uint32_t isolation;
    json_t *template;

    void *by_id;
    LIST_HEAD(, pod) pods;
    struct watch *watch;
    bool is_synced; /* the watch has had its first list, */
    bool is_listed; /* and the core has had it too */
    warmcell_op listing;
    struct kube_call *class_query;
};

struct pod {
    struct fleet *fleet;
    char id[SANDBOX_ID_LENGTH + 1];
    char *name;
    char *uid;        /* NULL until the server has named it */
    char *secret;     /* while the pod is being posted */
    json_t *manifest; /* until its owner is known */
    struct condition condition;

    warmcell_op creating, destroying;
    bool is_handed_over; /* the core has its endpoints, and has not heard of its end */
    bool is_gone;
    bool is_deleted;   /* the server has taken our request */
    bool is_unseen;    /* by the list that is under way */
    bool is_protected; /* from eviction */
    bool is_canary;
    bool needs_lifeline;
    struct lifeline *lifeline;
    struct kube_call *call;
    warmcell_handle timer;
    LIST_ENTRY(pod) link;
};

/* pods.c: the life of one */

struct pod *pod_find(const struct fleet *fleet, const char *id);
NEVER_NULL struct pod *pod_new(struct fleet *fleet, const char *id, const json_t *object);
void pod_free(struct pod *pod);
/* These two may free it. */
void pod_changed(struct pod *pod, const json_t *object);
void pod_removed(struct pod *pod);
void fleet_delete(struct fleet *fleet, const char *name, const char *uid, struct pod *waiting);

int32_t pods_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec);
int32_t pods_destroy(void *self, warmcell_op op, const char *id);
int32_t pods_adopt(void *self, warmcell_op op, const char *id);
void pods_phase(void *self, const char *id, uint32_t phase);

/* pod_watch.c: what the cluster has */

int32_t pods_list(void *self, warmcell_op op);
/* The isolation that the name of a RuntimeClass or of its handler stands for, or 0. */
uint32_t isolation_of_runtime(const char *name);
