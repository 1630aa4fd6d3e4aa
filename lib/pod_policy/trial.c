/* Two canaries on one node try the same listener of ours. The first has a rule for it, and must arrive. That
 * shows that the listener, its address and the route are good, and that the rule is in force. The second
 * tries while the first still runs. If it fails to arrive, nothing but the lack of a rule has stopped it, and
 * its neighbour's rule has not opened the way. */
#include <netinet/in.h>
#include <unistd.h>

#include "lib/pod_policy/internal.h"

#define HOW_TO_SKIP "insecure_skip_canary turns this check off"

struct canary {
    struct trial *trial;
    int32_t outcome;
    char *detail; /* NULL while it is out */
};

struct trial {
    struct pod_policy *policy;
    void (*done)(struct pod_policy *policy, const struct error *failure);
    char id[SANDBOX_ID_LENGTH + 1];
    int listener;
    uint16_t port;
    warmcell_handle watch;
    unsigned arrivals;
    bool pass_is_taken;
    struct canary allowed, denied;
};

void trial_free(struct trial *self)
{
    if (!self)
        return;
    self->policy->host->cancel(self->policy->host, self->watch);
    close_at(&self->listener);
    free(self->allowed.detail);
    free(self->denied.detail);
    free(self);
}

static void count_arrivals(void *context, uint32_t events)
{
    (void)events;
    struct trial *self = context;
    for (int fd = -1; (fd = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; self->arrivals++)
        close(fd);
}

static int judge(const struct trial *self, struct error *err)
{
    const struct pod_policy *policy = self->policy;
    autofree char *target = xformat("%s:%u", address_format_host(&policy->address).text, self->port);
    if (self->denied.outcome == 0)
        return error_set(
            err, EPERM,
            "this cluster does not enforce %s objects, or lets one pod's rules open for others on its node: "
            "a canary sandbox reached the manager at %s with no rule for it. Use a network plugin that "
            "enforces them for each pod, and let no other policy select the pool's pods; " HOW_TO_SKIP,
            policy->dialect->kind, target);
    const struct canary *failed = self->allowed.outcome < 0 ? &self->allowed : &self->denied;
    if (failed->outcome < 0)
        return error_set(err, -failed->outcome, "%s", failed->detail);
    if (self->allowed.outcome != 0 || !self->arrivals)
        return error_set(
            err, EHOSTUNREACH,
            "it is not known whether this cluster enforces %s objects: a canary sandbox did not reach "
            "the manager at %s even with a rule for it (%s). Check the options `manager` and "
            "`manager_address`, and let pods through to `canary_port`; " HOW_TO_SKIP,
            policy->dialect->kind, target,
            self->allowed.outcome ? self->allowed.detail : "something else answered");
    return 0;
}

static void finish(struct trial *self, const struct error *failure)
{
    struct pod_policy *policy = self->policy;
    void (*done)(struct pod_policy *, const struct error *) = self->done;
    trial_free(TAKE(policy->trial));
    done(policy, failure);
}

static void returned(void *context, int32_t outcome, const char *message)
{
    struct canary *canary = context;
    struct trial *self = canary->trial;
    canary->outcome = outcome;
    canary->detail = xstrdup(message ? message : "");
    if (!self->allowed.detail || !self->denied.detail)
        return;
    struct error err;
    count_arrivals(self, 0);
    finish(self, judge(self, &err) < 0 ? &err : NULL);
}

/* On every address, since the one that pods use may be translated on its way. */
static int listen_for_canaries(struct trial *self, struct error *err)
{
    const struct warmcell_host *host = self->policy->host;
    const struct address any = {.family = self->policy->address.family};
    union {
        struct sockaddr_storage any;
        struct sockaddr_in four; /* its port is where IPv6 has its own */
    } name;
    socklen_t length =
        endpoint_to_socket(&any, (uint16_t)host->option_integer(host, "canary_port"), &name.any);
    self->listener = socket(any.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (self->listener < 0 ||
        setsockopt(self->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(self->listener, (struct sockaddr *)&name, length) < 0 || listen(self->listener, SOMAXCONN) < 0 ||
        getsockname(self->listener, (struct sockaddr *)&name, &length) < 0)
        return error_errno(err, "cannot listen for the canary");
    self->port = ntohs(name.four.sin_port);
    self->watch = host->watch(host, self->listener, WARMCELL_READABLE, count_arrivals, self);
    return 0;
}

void trial_start(struct pod_policy *policy,
                 void (*done)(struct pod_policy *policy, const struct error *failure))
{
    const struct warmcell_host *host = policy->host;
    struct error err;
    struct trial *self = policy->trial = xmalloc(sizeof *self);
    *self = (struct trial){policy, done, .listener = -1, .allowed = {self}, .denied = {self}};
    random_hex(self->id, SANDBOX_ID_LENGTH);
    if (!host->canary)
        error_fill(&err, ENOTSUP, "this warmcell cannot send a canary; " HOW_TO_SKIP);
    if (!host->canary || listen_for_canaries(self, &err) < 0) {
        finish(self, &err);
        return;
    }
    /* They are attached in this order, and try in it. */
    struct address_text address = address_format(&policy->address);
    host->canary(host, address.text, self->port, returned, &self->allowed);
    host->canary(host, address.text, self->port, returned, &self->denied);
}

json_t *trial_take_pass(struct pod_policy *policy)
{
    struct trial *self = policy->trial;
    if (!self || self->pass_is_taken)
        return NULL;
    self->pass_is_taken = true;
    return json_pack("[o]", passage_new(policy->manager, json_pack("[o]", TCP_PORT(self->port))));
}

char *trial_label(const struct pod_policy *policy)
{
    return policy->trial ? xformat(LABEL_TRIAL "=%s", policy->trial->id) : NULL;
}
