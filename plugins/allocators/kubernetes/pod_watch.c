/* Learns what the cluster has for this owner, and keeps the pods up to date from one watch. */
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "plugins/allocators/kubernetes/pods.h"

static void end_listing(struct fleet *fleet, int32_t status, const char *message)
{
    autostrv struct strv ids = {0};
    for (const struct pod *pod = LIST_FIRST(&fleet->pods); pod; pod = LIST_NEXT(pod, link))
        strv_add(&ids, pod->id);
    const struct warmcell_sandbox_ids result = {.size = sizeof result, .ids = strv_items(&ids)};
    warmcell_op op = fleet->listing;
    fleet->listing = 0;
    fleet->is_listed = fleet->is_listed || !status;
    fleet->host->finished(fleet->host, op, status, message, status ? NULL : &result);
}

/* A pod that is posted from now on may be too late for the list, and is not missed in it. */
static void listing(void *context)
{
    const struct fleet *fleet = context;
    for (struct pod *pod = LIST_FIRST(&fleet->pods); pod; pod = LIST_NEXT(pod, link))
        pod->is_unseen = pod->uid != NULL;
}

static void listed(void *context)
{
    struct fleet *fleet = context;
    autostrv struct strv missed = {0};
    for (const struct pod *pod = LIST_FIRST(&fleet->pods); pod; pod = LIST_NEXT(pod, link))
        if (pod->is_unseen)
            strv_add(&missed, pod->id);
    for (size_t i = 0; i < missed.count; i++)
        if (pod_find(fleet, missed.items[i]))
            pod_removed(pod_find(fleet, missed.items[i]));
    fleet->is_synced = true;
    if (fleet->listing)
        end_listing(fleet, 0, NULL);
}

static void changed(void *context, const json_t *object)
{
    struct fleet *fleet = context;
    const char *id = sandbox_of(object);
    struct pod *pod = id ? pod_find(fleet, id) : NULL;
    if (pod)
        pod_changed(pod, object);
    else if (id && !fleet->is_listed)
        pod_changed(pod_new(fleet, id, object), object);
    else if (id && !DIG(object, "metadata", "deletionTimestamp")) /* from a POST whose answer was lost */
        fleet_delete(fleet, DIG_TEXT(object, "metadata", "name"), DIG_TEXT(object, "metadata", "uid"), NULL);
}

static void removed(void *context, const json_t *object)
{
    const char *id = sandbox_of(object);
    struct pod *pod = id ? pod_find(context, id) : NULL;
    if (pod)
        pod_removed(pod);
}

static void trouble(void *context, const char *reason)
{
    struct fleet *fleet = context;
    autofree char *message =
        xformat("cannot follow the pods in the namespace %s: %s", fleet->namespace, reason);
    if (fleet->listing)
        end_listing(fleet, -EIO, message);
    else if (fleet->is_listed)
        fleet->host->problem(fleet->host, message);
}

static void start_watch(struct fleet *fleet)
{
    static const struct watch_events events = {listing, listed, changed, removed, trouble};
    fleet->watch = watch_start(fleet->kube, fleet->host, fleet->collection, &events, fleet);
}

uint32_t isolation_of_runtime(const char *name)
{
    if (strstr(name, "kata"))
        return WARMCELL_ISOLATION_VM;
    return strstr(name, "gvisor") || strstr(name, "runsc") ? WARMCELL_ISOLATION_USER_KERNEL : 0;
}

static void class_came(void *context, const struct kube_reply *reply)
{
    struct fleet *fleet = context;
    const char *name = fleet->host->option_string(fleet->host, "runtime_class");
    const char *handler = DIG_TEXT(reply->body, "handler");
    if (reply->ok && isolation_of_runtime(handler) == fleet->isolation) {
        start_watch(fleet);
        return;
    }
    autofree char *message =
        reply->ok
            ? xformat("the RuntimeClass %s has the handler \"%.100s\", which is not what its name says; if "
                      "that is right, set the option `isolation`",
                      name, handler)
            : xformat("cannot use the RuntimeClass %s: %s%s", name, reply->error.text,
                      reply->status == HTTP_NOT_FOUND
                          ? "; install gVisor or Kata on the nodes, and name its class in `runtime_class`"
                          : "");
    end_listing(fleet, -ENOTSUP, message);
}

int32_t pods_list(void *self, warmcell_op op)
{
    struct fleet *fleet = self;
    const struct warmcell_host *host = fleet->host;
    const char *class = host->option_string(host, "runtime_class");
    if (fleet->listing)
        end_listing(fleet, -ECANCELED, "another list has overtaken it");
    fleet->listing = op;
    if (fleet->is_synced) {
        end_listing(fleet, 0, NULL);
    } else if (!fleet->watch && class[0] && !host->option_string(host, "isolation")) {
        autofree char *path = xformat("/apis/node.k8s.io/v1/runtimeclasses/%s", class);
        kube_send(fleet->kube, &fleet->class_query,
                  &(struct kube_request){
                      .path = path, .timeout = 2 * SECOND, .done = class_came, .context = fleet});
    } else if (!fleet->watch) {
        start_watch(fleet);
    }
    return 0;
}
