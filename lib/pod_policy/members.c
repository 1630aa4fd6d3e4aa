/* A sandbox's own rules. One that has none has no object, and costs no request. */
#include <stdio.h>

#include "lib/base/tree.h"
#include "lib/pod_policy/internal.h"

struct member *member_find(const struct pod_policy *policy, const char *id)
{
    char *found = tree_find(&policy->members, id, by_text);
    return found ? CONTAINER_OF(found, struct member, id) : NULL;
}

struct member *member_add(struct pod_policy *policy, const char *id)
{
    struct member *self = member_find(policy, id);
    if (self)
        return self;
    self = xcalloc(1, sizeof *self);
    self->policy = policy;
    snprintf(self->id, sizeof self->id, "%s", id);
    tree_add(&policy->members, self->id, by_text);
    return self;
}

static void stop_work(struct member *self)
{
    kube_cancel(&self->call);
    resolution_cancel(&self->resolution);
    json_decref(TAKE(self->egress));
}

void member_free(struct member *self)
{
    stop_work(self);
    tree_remove(&self->policy->members, self->id, by_text);
    json_decref(self->owners);
    free(self);
}

static void finish(struct member *self, const struct error *failure)
{
    const struct pod_policy *policy = self->policy;
    autofree char *owner = xformat(LABEL_OWNER "=%s", policy->host->owner);
    autofree char *place = xformat(LABEL_GUARDED_IN "=%s", policy->namespace);
    autofree char *trial = trial_label(policy);
    const struct warmcell_network network = {.size = sizeof network,
                                             .attachment = WARMCELL_ATTACHMENT_POD,
                                             .labels = (const char *const[]){owner, place, trial, NULL}};
    policy->host->finished(policy->host, self->op, failure ? error_result(failure) : 0,
                           failure ? failure->text : NULL, self->is_attaching && !failure ? &network : NULL);
    self->op = 0;
    self->is_attaching = false;
    stop_work(self);
    if (self->is_detaching && !failure)
        member_free(self);
}

static void written(void *context, const struct kube_reply *reply)
{
    finish(context, reply->ok ? NULL : &reply->error);
}

static void write_rules(struct member *self)
{
    json_auto_t *object = object_new(self->policy, self->id, (struct permission){.egress = self->egress});
    if (self->owners)
        json_object_set(DIG(object, "metadata"), "ownerReferences", self->owners);
    self->may_have_object = true;
    object_write(self->policy, &self->call, object, written, self);
}

static void deleted(void *context, const struct kube_reply *reply)
{
    struct member *self = context;
    self->may_have_object = !reply->ok && reply->status != HTTP_NOT_FOUND;
    finish(self, self->may_have_object ? &reply->error : NULL);
}

static void remove_rules(struct member *self)
{
    if (self->may_have_object)
        object_delete(self->policy, &self->call, self->id, deleted, self);
    else
        finish(self, NULL);
}

static void pod_came(void *context, const struct kube_reply *reply)
{
    struct member *self = context;
    if (!reply->ok) {
        finish(self, &reply->error);
        return;
    }
    self->owners = owned_by("Pod", reply->body);
    write_rules(self);
}

static void ask_for_pod(struct member *self, const char *suffix,
                        void (*done)(void *context, const struct kube_reply *reply))
{
    const struct pod_policy *policy = self->policy;
    autofree char *path =
        xformat("/api/v1/namespaces/%s/pods/" NAME_PREFIX "%s%s", policy->namespace, self->id, suffix);
    kube_send(policy->kube, &self->call,
              &(struct kube_request){.path = path, .timeout = TIMEOUT, .done = done, .context = self});
}

/* A pod that 0.1.0 made has no suffix. */
static void suffixed_pod_came(void *context, const struct kube_reply *reply)
{
    if (reply->status == HTTP_NOT_FOUND)
        ask_for_pod(context, "", pod_came);
    else
        pod_came(context, reply);
}

static void rules_resolved(void *context, struct resolved result)
{
    struct member *self = context;
    const struct pod_policy *policy = self->policy;
    if (!result.passages) {
        finish(self, result.failure);
        return;
    }
    if (result.failure) {
        autofree char *message = xformat("sandbox %s: %s", self->id, result.failure->text);
        policy->host->problem(policy->host, message);
    }
    self->egress = json_incref(result.passages);
    if (!json_array_size(self->egress)) {
        remove_rules(self);
    } else if (self->owners) {
        write_rules(self);
    } else {
        ask_for_pod(self, POD_SUFFIX, suffixed_pod_came);
    }
}

static void begin(struct member *self, warmcell_op op)
{
    const struct warmcell_host *host = self->policy->host;
    if (self->op)
        host->finished(host, self->op, -ECANCELED, "another operation has overtaken it", NULL);
    stop_work(self);
    self->op = op;
    self->is_attaching = self->is_detaching = false;
}

static bool refuses_unguarded(struct member *self)
{
    struct error err;
    if (self->policy->is_guarded)
        return false;
    error_fill(&err, EAGAIN, "the %s %s, which closes the pool's pods, is not in place",
               self->policy->dialect->kind, self->policy->base_policy_name);
    finish(self, &err);
    return true;
}

int32_t pod_policy_attach(void *policy, warmcell_op op, const struct warmcell_attach_spec *spec)
{
    struct member *self = member_add(policy, spec->id);
    begin(self, op);
    self->is_attaching = true;
    if (refuses_unguarded(self))
        return 0;
    self->egress = trial_take_pass(policy);
    if (self->egress)
        write_rules(self);
    else
        finish(self, NULL);
    return 0;
}

int32_t pod_policy_apply(void *policy, warmcell_op op, const char *id,
                         const struct warmcell_rule *const *rules)
{
    struct member *self = member_find(policy, id);
    if (!self)
        return -ESRCH;
    begin(self, op);
    if (refuses_unguarded(self))
        return 0;
    autorules struct rules own = {0};
    for (; *rules; rules++)
        if (!rules_cover(rules_items(&self->policy->always), *rules)) /* the base policy has those */
            rules_add(&own, *rules);
    resolution_start(&self->resolution, policy, rules_items(&own), rules_resolved, self);
    return 0;
}

int32_t pod_policy_detach(void *policy, warmcell_op op, const char *id)
{
    struct member *self = member_add(policy, id);
    begin(self, op);
    self->is_detaching = true;
    remove_rules(self);
    return 0;
}
