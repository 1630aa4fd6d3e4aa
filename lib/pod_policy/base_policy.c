/* The pool's base policy, from reconcile() to retire(). It is put back if anyone removes or edits it. */
#include "lib/plugin/report.h"
#include "lib/pod_policy/internal.h"

#define REPAIR_RETRY (2 * SECOND)

static void end_reconcile(struct pod_policy *self, const struct error *failure)
{
    self->host->finished(self->host, self->reconciling, failure ? error_result(failure) : 0,
                         failure ? failure->text : NULL, NULL);
    self->reconciling = 0;
}

static void complain(const struct pod_policy *self, const char *what, const char *reason)
{
    autofree char *message = xformat("the %s %s/%s %s%s", self->dialect->kind, self->namespace,
                                     self->base_policy_name, what, reason);
    self->host->problem(self->host, message);
}

static void written(void *context, const struct kube_reply *reply);

static void write_base_policy(void *context)
{
    struct pod_policy *self = context;
    self->host->cancel(self->host, self->repair);
    self->is_suspect = false;
    object_write(self, &self->write, self->base_policy, written, self);
}

static void check_base_policy(struct pod_policy *self, const json_t *seen)
{
    if (seen && json_equal(DIG(seen, "spec"), self->accepted_spec))
        return;
    if (self->write) { /* this may be older than that write, or newer */
        self->is_suspect = true;
    } else if (self->is_guarded) {
        self->is_guarded = false;
        complain(self, seen ? "was changed" : "was deleted", ", and is being put back");
        write_base_policy(self);
    }
}

static void listing(void *context)
{
    ((struct pod_policy *)context)->is_unseen = true;
}

static void listed(void *context)
{
    struct pod_policy *self = context;
    if (self->is_unseen)
        check_base_policy(self, NULL);
}

static bool is_base_policy(const struct pod_policy *self, const json_t *object)
{
    return strcmp(DIG_TEXT(object, "metadata", "name"), self->base_policy_name) == 0;
}

static void changed(void *context, const json_t *object)
{
    struct pod_policy *self = context;
    const char *id = sandbox_of(object);
    if (is_base_policy(self, object)) {
        self->is_unseen = false;
        check_base_policy(self, object);
    } else if (id && !member_find(self, id) && !DIG(object, "metadata", "deletionTimestamp")) {
        object_delete(self, NULL, id, NULL, NULL);
    }
}

static void removed(void *context, const json_t *object)
{
    if (is_base_policy(context, object))
        check_base_policy(context, NULL);
}

static void trouble(void *context, const char *reason)
{
    complain(context, "cannot be watched: ", reason);
}

static void written(void *context, const struct kube_reply *reply)
{
    static const struct watch_events events = {listing, listed, changed, removed, trouble};
    struct pod_policy *self = context;
    struct error err = reply->error;
    self->is_guarded = reply->ok;
    if (!reply->ok && self->reconciling && !self->trial) {
        error_fill(&err, EIO, "cannot write a %s in the namespace %s: %s%s", self->dialect->kind,
                   self->namespace, reply->error.text,
                   reply->status == HTTP_NOT_FOUND && !reply->body ? self->dialect->if_unknown : "");
        end_reconcile(self, &err);
        return;
    }
    if (!reply->ok) {
        complain(self, "cannot be put back: ", err.text);
        self->repair = self->host->timer(self->host, REPAIR_RETRY, write_base_policy, self);
        return;
    }

    json_decref(self->accepted_spec);
    self->accepted_spec = json_incref(DIG(reply->body, "spec"));
    if (self->is_suspect) {
        write_base_policy(self);
        return;
    }
    if (!self->watch)
        self->watch = watch_start(self->kube, self->host, self->collection, &events, self);
    if (!self->reconciling || self->trial)
        return;
    if (self->host->option_integer(self->host, "insecure_skip_canary"))
        end_reconcile(self, NULL);
    else
        trial_start(self, end_reconcile);
}

static json_t *ways_in(const struct pod_policy *self)
{
    json_t *ports = json_pack("[oo*]", TCP_PORT(POD_BOOTSTRAP_PORT),
                              self->is_private ? TCP_PORT(POD_LIFELINE_PORT) : NULL);
    json_t *ways = json_pack("[o]", passage_new(self->manager, ports));
    for (size_t i = 0; i < json_array_size(self->clients); i++)
        json_array_append_new(
            ways, passage_new(json_array_get(self->clients, i), json_pack("[o]", TCP_PORT(POD_DATA_PORT))));
    return ways;
}

/* Here a service must exist, since nothing would look for it again. */
static void always_resolved(void *context, struct resolved result)
{
    struct pod_policy *self = context;
    if (result.failure) {
        end_reconcile(self, result.failure);
        return;
    }
    json_auto_t *ingress = ways_in(self);
    json_auto_t *exempt = json_copy(self->exempt);
    json_array_append(exempt, self->manager);
    json_array_append(exempt, self->dns);
    json_decref(self->base_policy);
    self->base_policy = object_new(
        self, NULL, (struct permission){.ingress = ingress, .egress = result.passages, .exempt = exempt});
    write_base_policy(self);
}

/* Any answer shows from which address we reach the cluster. */
static void server_answered(void *context, const struct kube_reply *reply)
{
    struct pod_policy *self = context;
    if (!reply->status) {
        end_reconcile(self, &reply->error);
        return;
    }
    if (!self->host->option_string(self->host, "manager_address"))
        address_parse(reply->our_address, &self->address);
    if (!self->host->option_string(self->host, "manager")) {
        json_decref(self->manager);
        self->manager = peer_of_prefix(prefix_of(&self->address));
    }
    resolution_start(&self->resolution, self, rules_items(&self->always), always_resolved, self);
}

int32_t pod_policy_reconcile(void *policy, warmcell_op op, const char *const *keep)
{
    struct pod_policy *self = policy;
    for (; *keep; keep++)
        member_add(self, *keep)->may_have_object = true;
    bool is_under_way = self->reconciling;
    if (is_under_way) /* the core has given up on it; this one takes over its work */
        self->host->finished(self->host, self->reconciling, -ECANCELED, "it was asked for again", NULL);
    self->reconciling = op;
    autofree char *path = object_path(self, self->base_policy_name);
    if (!is_under_way)
        kube_send(self->kube, &self->call,
                  &(struct kube_request){
                      .path = path, .timeout = TIMEOUT, .done = server_answered, .context = self});
    return 0;
}

/* The core may not have been able to list the pods, so it is no witness that none is left. */
int32_t pod_policy_retire(void *policy, struct warmcell_message *failure)
{
    struct pod_policy *self = policy;
    autofree char *pods = xformat("/api/v1/namespaces/%s/pods", self->namespace);
    autofree char *query = owned_in(pods, self->host);
    struct kube_reply reply;
    kube_send_now(self->kube, "GET", query, &reply);
    json_auto_t *list = reply.body;
    if (reply.ok && json_array_size(DIG(list, "items"))) {
        error_fill(&reply.error, EBUSY, "it still has pods to close");
    } else if (reply.ok) {
        autofree char *path = object_path(self, self->base_policy_name);
        kube_send_now(self->kube, "DELETE", path, &reply);
        json_decref(reply.body);
        if (reply.ok || reply.status == HTTP_NOT_FOUND)
            return 0;
    }
    error_prefix(&reply.error, "the %s %s/%s stays", self->dialect->kind, self->namespace,
                 self->base_policy_name);
    return report_failure(failure, &reply.error);
}
