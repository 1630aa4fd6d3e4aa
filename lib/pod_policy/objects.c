#include "lib/pod_policy/internal.h"

json_t *object_new(const struct pod_policy *policy, const char *id, struct permission permission)
{
    json_auto_t *labels = json_pack("{ss ss*}", LABEL_OWNER, policy->host->owner, LABEL_SANDBOX, id);
    permission.labels = labels;
    permission.dns = policy->dns;
    return json_pack("{ss ss s{so sO} so}", "apiVersion", policy->dialect->api_version, "kind",
                     policy->dialect->kind, "metadata", "name",
                     id ? json_sprintf(NAME_PREFIX "%s", id) : json_string(policy->base_policy_name),
                     "labels", labels, "spec", policy->dialect->spec(&permission));
}

char *object_path(const struct pod_policy *policy, const char *name)
{
    return xformat("%s/%s", policy->collection, name);
}

/* Server-side apply takes one request whether the object is there or not, and can be repeated. */
void object_write(struct pod_policy *policy, struct kube_call **slot, const json_t *object,
                  void (*done)(void *context, const struct kube_reply *reply), void *context)
{
    autofree char *place = object_path(policy, DIG_TEXT(object, "metadata", "name"));
    autofree char *path = xformat("%s" STRICTLY "&force=true", place);
    kube_send(policy->kube, slot,
              &(struct kube_request){"PATCH", path, object, "application/apply-patch+yaml",
                                     .timeout = TIMEOUT, .done = done, .context = context});
}

void object_delete(struct pod_policy *policy, struct kube_call **slot, const char *id,
                   void (*done)(void *context, const struct kube_reply *reply), void *context)
{
    autofree char *path = xformat("%s/" NAME_PREFIX "%s", policy->collection, id);
    kube_send(policy->kube, slot,
              &(struct kube_request){"DELETE", path, .timeout = TIMEOUT, .done = done, .context = context});
}
