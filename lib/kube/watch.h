/* Follows the objects that have this pool's owner label: it lists them once and then watches, and lists again
 * only when the server no longer has the events that were missed. */
#pragma once

#include "lib/kube/client.h"

/* None of these may stop the watch. */
struct watch_events {
    void (*listing)(void *context); /* a list begins: what exists now and does not come with it is gone */
    void (*listed)(void *context);
    void (*changed)(void *context, const json_t *object); /* for each in a list too */
    void (*removed)(void *context, const json_t *object);
    void (*trouble)(void *context, const char *message); /* it goes on trying */
};

struct watch;

/* `collection` is a path, such as /api/v1/namespaces/default/pods. */
NEVER_NULL struct watch *watch_start(struct kube *kube, const struct warmcell_host *host,
                                     const char *collection, const struct watch_events *events,
                                     void *context);
/* Accepts NULL. */
void watch_stop(struct watch *watch);

/* The path and query that list those objects. */
NEVER_NULL char *owned_in(const char *collection, const struct warmcell_host *host);
/* The sandbox to which one of them belongs, or NULL. */
const char *sandbox_of(const json_t *object);
