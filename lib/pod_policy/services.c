/* Looks up the services that rules name, one after the other. */
#include "lib/pod_policy/internal.h"

struct resolution {
    struct resolution **slot;
    struct pod_policy *policy;
    json_t *passages;
    size_t next;
    struct kube_call *call;
    struct error failure; /* its code is 0 until there is one */
    void (*done)(void *context, struct resolved result);
    void *context;
};

void resolution_cancel(struct resolution **slot)
{
    autofree struct resolution *self = TAKE(*slot);
    if (!self)
        return;
    kube_cancel(&self->call);
    json_decref(self->passages);
}

static void finish(struct resolution *self, bool succeeded)
{
    autofree struct resolution *taken = TAKE(*self->slot);
    json_auto_t *passages = taken->passages;
    taken->done(taken->context,
                (struct resolved){succeeded ? passages : NULL, taken->failure.code ? &taken->failure : NULL});
}

static void proceed(struct resolution *self);

static int take_service(const struct resolution *self, json_t *passage, const struct kube_reply *reply,
                        struct error *err)
{
    if (!reply->ok)
        return error_set(err, ENOENT, "%s", reply->error.text);
    if (passage_resolve(passage, reply->body, err) < 0)
        return error_result(err);
    if (!DIG(passage, "labels") && !self->policy->dialect->has_names)
        return error_set(err, ENOTSUP, "it has no selector; allow its addresses instead");
    return 0;
}

/* Like any name that leads nowhere, a service that is not there, or that we may not read, opens nothing and
 * costs no sandbox. */
static void service_came(void *context, const struct kube_reply *reply)
{
    struct resolution *self = context;
    json_t *passage = json_array_get(self->passages, self->next);
    if (take_service(self, passage, reply, &self->failure) == 0) {
        self->next++;
    } else {
        error_prefix(&self->failure, "cannot open the service %s", DIG_TEXT(passage, "name"));
        json_array_remove(self->passages, self->next);
    }
    if (reply->ok || reply->status == HTTP_NOT_FOUND || reply->status == HTTP_FORBIDDEN)
        proceed(self);
    else
        finish(self, false);
}

static void proceed(struct resolution *self)
{
    for (const json_t *passage = NULL; (passage = json_array_get(self->passages, self->next)); self->next++) {
        if (!DIG(passage, "service"))
            continue;
        autofree char *path = xformat("/api/v1/namespaces/%s/services/%s", DIG_TEXT(passage, "namespace"),
                                      DIG_TEXT(passage, "service"));
        kube_send(
            self->policy->kube, &self->call,
            &(struct kube_request){.path = path, .timeout = TIMEOUT, .done = service_came, .context = self});
        return;
    }
    finish(self, true);
}

void resolution_start(struct resolution **slot, struct pod_policy *policy, rule_list rules,
                      void (*done)(void *context, struct resolved result), void *context)
{
    resolution_cancel(slot);
    *slot = xmalloc(sizeof **slot);
    **slot = (struct resolution){slot, policy, passages_of_rules(rules, policy->domain), .done = done,
                                 .context = context};
    proceed(*slot);
}
