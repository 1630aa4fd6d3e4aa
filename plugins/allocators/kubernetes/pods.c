#include "plugins/allocators/kubernetes/pods.h"

#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/tree.h"
#include "lib/kube/names.h"
#include "plugins/allocators/kubernetes/lifeline.h"
#include "plugins/allocators/kubernetes/manifest.h"

#define TIMEOUT (15 * SECOND)
#define SLOW_START MINUTE
#define GUEST_SILENCE (30 * SECOND)
/* By then the claim's reply is out, and its first command has usually had the CPU. */
#define PROTECTION_DELAY (50 * MILLISECOND)
#define PROTECTION_RETRY (30 * SECOND)

struct pod *pod_find(const struct fleet *fleet, const char *id)
{
    char *found = tree_find(&fleet->by_id, id, by_text);
    return found ? CONTAINER_OF(found, struct pod, id) : NULL;
}

struct pod *pod_new(struct fleet *fleet, const char *id, const json_t *object)
{
    struct pod *pod = xcalloc(1, sizeof *pod);
    pod->fleet = fleet;
    snprintf(pod->id, sizeof pod->id, "%s", id);
    pod->name = xstrdup(DIG_TEXT(object, "metadata", "name"));
    tree_add(&fleet->by_id, pod->id, by_text);
    LIST_INSERT_HEAD(&fleet->pods, pod, link);
    return pod;
}

static void set_timer(struct pod *pod, int64_t delay, void (*callback)(void *))
{
    const struct warmcell_host *host = pod->fleet->host;
    host->cancel(host, pod->timer);
    pod->timer = callback ? host->timer(host, delay, callback, pod) : 0;
}

void pod_free(struct pod *pod)
{
    set_timer(pod, 0, NULL);
    kube_cancel(&pod->call);
    lifeline_cut(pod->lifeline);
    tree_remove(&pod->fleet->by_id, pod->id, by_text);
    LIST_REMOVE(pod, link);
    free_secret(pod->secret);
    json_decref(pod->manifest);
    free(pod->name);
    free(pod->uid);
    free(pod);
}

static char *about(const struct pod *pod, const char *words)
{
    return xformat("pod %s/%s %s", pod->fleet->namespace, pod->name, words);
}

static void complain(const struct pod *pod, const char *words)
{
    autofree char *message = about(pod, words);
    pod->fleet->host->problem(pod->fleet->host, message);
}

static void fail(struct pod *pod, warmcell_op *operation, int32_t status, const char *words)
{
    autofree char *message = about(pod, words);
    warmcell_op op = *operation;
    *operation = 0;
    pod->fleet->host->finished(pod->fleet->host, op, status, message, NULL);
}

static void fail_request(struct pod *pod, warmcell_op *operation, const char *words,
                         const struct kube_reply *reply)
{
    autofree char *all = xformat("%s: %s", words, reply->error.text);
    fail(pod, operation, error_result(&reply->error), all);
}

static void hand_over(struct pod *pod, warmcell_op op, bool with_bootstrap)
{
    struct address_text host = address_format_host(&pod->condition.address);
    autofree char *bootstrap = with_bootstrap ? xformat("%s:%d", host.text, POD_BOOTSTRAP_PORT) : NULL;
    autofree char *data = xformat("%s:%d", host.text, POD_DATA_PORT);
    const struct warmcell_endpoints result = {.size = sizeof result, .bootstrap = bootstrap, .data = data};
    pod->is_handed_over = true;
    pod->creating = 0;
    pod->fleet->host->finished(pod->fleet->host, op, 0, NULL, &result);
}

static const struct pod *starting_canary(const struct fleet *fleet)
{
    const struct pod *pod = LIST_FIRST(&fleet->pods);
    while (pod && !(pod->is_canary && pod->creating))
        pod = LIST_NEXT(pod, link);
    return pod;
}

/* The core would try until start_timeout, which is long enough to wait for a node. */
static void is_silent(void *context)
{
    const struct pod *pod = context;
    const struct pod *other = pod->is_canary ? starting_canary(pod->fleet) : NULL;
    autofree char *words =
        other ? xformat("runs, but the other canary, which needs room on the same node, %s",
                        other->condition.state == POD_STUCK ? other->condition.reason : "has not started")
              : xformat("runs, but the manager has not reached it at %s:%d; it needs a route to the "
                        "pods, and the policy's option `manager` must name it",
                        address_format_host(&pod->condition.address).text, POD_BOOTSTRAP_PORT);
    autofree char *message = about(pod, words);
    pod->fleet->host->lost(pod->fleet->host, pod->id, WARMCELL_LOST_DIED, message);
}

/* Tells the core what has not been told yet. */
static void settle(struct pod *pod)
{
    const struct warmcell_host *host = pod->fleet->host;
    enum pod_state state = pod->condition.state;
    if (pod->destroying) {
        warmcell_op op = pod->destroying;
        if (pod->is_deleted && pod->is_gone) {
            pod_free(pod);
            host->finished(host, op, 0, NULL, NULL);
        }
    } else if (pod->creating && !pod->secret && state == POD_RUNNING) {
        set_timer(pod, GUEST_SILENCE, is_silent);
        pod->lifeline = pod->needs_lifeline ? lifeline_throw(host, &pod->condition.address) : NULL;
        hand_over(pod, pod->creating, true);
    } else if (pod->creating && state >= POD_DEAD) {
        fail(pod, &pod->creating, -EIO, pod->condition.reason);
    } else if (pod->is_handed_over && state >= POD_DEAD) {
        autofree char *message = about(pod, pod->condition.reason);
        pod->is_handed_over = false;
        host->lost(host, pod->id,
                   state == POD_OUT_OF_MEMORY ? WARMCELL_LOST_OUT_OF_MEMORY : WARMCELL_LOST_DIED, message);
    }
}

void pod_changed(struct pod *pod, const json_t *object)
{
    const char *uid = DIG_TEXT(object, "metadata", "uid");
    if (pod->uid && strcmp(pod->uid, uid) != 0) { /* another has taken its name */
        pod_removed(pod);
        return;
    }
    if (!pod->uid)
        pod->uid = xstrdup(uid);
    pod->is_unseen = false;
    pod->is_protected = DIG(object, "metadata", "annotations", "karpenter.sh/do-not-disrupt");
    if (pod->condition.state < POD_DEAD) {
        bool was_stuck = pod->condition.state == POD_STUCK;
        condition_read(&pod->condition, object);
        if (pod->condition.state == POD_STUCK && !was_stuck && pod->creating)
            complain(pod, pod->condition.reason);
    }
    settle(pod);
}

void pod_removed(struct pod *pod)
{
    pod->is_gone = true;
    pod->is_unseen = false;
    if (pod->condition.state < POD_DEAD)
        pod->condition = (struct condition){POD_DEAD, .reason = "was deleted"};
    settle(pod);
}

static void deleted(void *context, const struct kube_reply *reply)
{
    struct pod *pod = context;
    if (reply->status == HTTP_NOT_FOUND || reply->status == HTTP_CONFLICT) {
        pod->is_gone = true;
    } else if (!reply->ok) {
        fail_request(pod, &pod->destroying, "could not be deleted", reply);
        return;
    }
    pod->is_deleted = true;
    settle(pod);
}

void fleet_delete(struct fleet *fleet, const char *name, const char *uid, struct pod *waiting)
{
    autofree char *path = xformat("%s/%s", fleet->collection, name);
    json_auto_t *options = json_pack("{s{ss}}", "preconditions", "uid", uid);
    kube_send(fleet->kube, waiting ? &waiting->call : NULL,
              &(struct kube_request){.method = "DELETE",
                                     .path = path,
                                     .body = options,
                                     .timeout = TIMEOUT,
                                     .done = waiting ? deleted : NULL,
                                     .context = waiting});
}

/* Should a pod that the server has not named turn up after all, it is deleted as a stray. One that the watch
 * has lost may only have lost its label. */
static void withdraw(struct pod *pod)
{
    pod->is_deleted = !pod->uid;
    pod->is_gone = pod->is_gone || !pod->uid;
    if (pod->uid)
        fleet_delete(pod->fleet, pod->name, pod->uid, pod);
    else
        settle(pod);
}

static void secret_posted(void *context, const struct kube_reply *reply)
{
    struct pod *pod = context;
    if (!reply->ok && !(reply->status == HTTP_CONFLICT && reply->repeated) && pod->creating)
        fail_request(pod, &pod->creating, "did not get its secret", reply);
}

/* The secret comes second so that it can name its owner. It is there long before the kubelet looks. */
static void pod_posted(void *context, const struct kube_reply *reply)
{
    struct pod *pod = context;
    json_auto_t *secret = reply->ok ? manifest_secret(reply->body, pod->secret) : NULL;
    free_secret(TAKE(pod->secret));
    if (reply->ok && !pod->uid)
        pod->uid = xstrdup(DIG_TEXT(reply->body, "metadata", "uid"));
    if (pod->destroying) {
        withdraw(pod);
    } else if (pod->creating && !reply->ok) {
        fail_request(pod, &pod->creating, "could not be created", reply);
    } else if (pod->creating) {
        autofree char *path = xformat("/api/v1/namespaces/%s/secrets" STRICTLY, pod->fleet->namespace);
        kube_send(pod->fleet->kube, &pod->call,
                  &(struct kube_request){"POST", path, secret, .timeout = TIMEOUT, .done = secret_posted,
                                         .context = pod});
    }
}

/* EKS promises policies only to pods that have an owner. The namespace is one whose deletion would end the
 * pod in any case. It is read for each pod, since the cluster deletes one that names an outdated uid. */
static void namespace_came(void *context, const struct kube_reply *reply)
{
    struct pod *pod = context;
    json_auto_t *manifest = TAKE(pod->manifest);
    if (reply->ok && pod->creating) {
        autofree char *path = xformat("%s" STRICTLY, pod->fleet->collection);
        json_object_set_new(DIG(manifest, "metadata"), "ownerReferences", owned_by("Namespace", reply->body));
        kube_send(pod->fleet->kube, &pod->call,
                  &(struct kube_request){"POST", path, manifest, .timeout = TIMEOUT, .done = pod_posted,
                                         .context = pod});
        return;
    }
    free_secret(TAKE(pod->secret));
    if (pod->destroying)
        withdraw(pod);
    else if (pod->creating)
        fail_request(pod, &pod->creating, "could not be created, since its namespace cannot be read", reply);
}

/* Why a node cannot start a pod is often only in its events. */
static void is_slow(void *context)
{
    const struct pod *pod = context;
    if (pod->creating && pod->condition.state == POD_STARTING)
        complain(pod, "has been starting for a minute; `kubectl describe pod` says what it waits for");
}

int32_t pods_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec)
{
    struct fleet *fleet = self;
    struct error err;
    if (!spec->bootstrap_secret || pod_find(fleet, spec->id))
        return -EINVAL;
    json_auto_t *manifest = manifest_pod(fleet->template, spec, &err);
    const char *guarded_in = DIG_TEXT(manifest, "metadata", "labels", LABEL_GUARDED_IN);
    bool is_misplaced = guarded_in[0] && strcmp(guarded_in, fleet->namespace) != 0;
    if (is_misplaced)
        error_fill(&err, EINVAL,
                   "the policy guards the namespace %s, but the pods would be in %s; give both the same",
                   guarded_in, fleet->namespace);
    if (!manifest || is_misplaced) {
        fleet->host->finished(fleet->host, op, error_result(&err), err.text, NULL);
        return 0;
    }

    struct pod *pod = pod_new(fleet, spec->id, manifest);
    pod->manifest = json_incref(manifest);
    pod->is_canary = DIG(manifest, "metadata", "labels", LABEL_TRIAL);
    pod->creating = op;
    pod->secret = xstrdup(spec->bootstrap_secret);
    pod->needs_lifeline = spec->flags & WARMCELL_SANDBOX_DIES_WITH_MANAGER;
    set_timer(pod, SLOW_START, is_slow);
    autofree char *path = xformat("/api/v1/namespaces/%s", fleet->namespace);
    kube_send(
        fleet->kube, &pod->call,
        &(struct kube_request){.path = path, .timeout = TIMEOUT, .done = namespace_came, .context = pod});
    return 0;
}

int32_t pods_destroy(void *self, warmcell_op op, const char *id)
{
    struct fleet *fleet = self;
    struct pod *pod = pod_find(fleet, id);
    if (!pod) {
        fleet->host->finished(fleet->host, op, 0, NULL, NULL);
        return 0;
    }
    warmcell_op overtaken = pod->creating ? pod->creating : pod->destroying;
    pod->creating = 0;
    pod->destroying = op;
    pod->is_handed_over = false;
    set_timer(pod, 0, NULL);
    lifeline_cut(TAKE(pod->lifeline));
    if (!pod->secret) /* else the answer to its POST comes first */
        withdraw(pod);
    if (overtaken)
        fleet->host->finished(fleet->host, overtaken, -ECANCELED, "a destroy has overtaken it", NULL);
    return 0;
}

static void protect(void *context);

static void protection_ended(void *context, const struct kube_reply *reply)
{
    struct pod *pod = context;
    if (reply->ok || !pod->is_handed_over || reply->status == HTTP_NOT_FOUND)
        return;
    autofree char *words =
        xformat("is leased, but could not be marked against eviction: %s", reply->error.text);
    complain(pod, words);
    set_timer(pod, PROTECTION_RETRY, protect);
}

static void protect(void *context)
{
    struct pod *pod = context;
    autofree char *path = xformat("%s/%s" STRICTLY, pod->fleet->collection, pod->name);
    json_auto_t *patch =
        json_pack("{s{ss so}}", "metadata", "uid", pod->uid, "annotations", manifest_eviction(false));
    kube_send(pod->fleet->kube, &pod->call,
              &(struct kube_request){"PATCH", path, patch, "application/merge-patch+json", .timeout = NEVER,
                                     .done = protection_ended, .context = pod});
}

void pods_phase(void *self, const char *id, uint32_t phase)
{
    struct pod *pod = phase <= WARMCELL_PHASE_LEASED ? pod_find(self, id) : NULL;
    if (pod && pod->is_handed_over)
        set_timer(pod, PROTECTION_DELAY, phase == WARMCELL_PHASE_LEASED ? protect : NULL);
}

int32_t pods_adopt(void *self, warmcell_op op, const char *id)
{
    struct pod *pod = pod_find(self, id);
    if (!pod || pod->condition.state != POD_RUNNING || pod->destroying)
        return -ESRCH;
    if (!pod->is_protected)
        set_timer(pod, 0, protect);
    hand_over(pod, op, false);
    return 0;
}
