/* The contract of <warmcell/policy.h>: its calls, and not what it lets through. They are made in a network
 * namespace of their own, so the host's firewall is left alone. */
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "core/install.h"
#include "lib/base/files.h"
#include "lib/base/random.h"
#include "programs/plugin-check/calls.h"

struct examiner {
    struct trial *trial;
    struct caller *caller;
    struct instance *instance;
    const struct warmcell_policy *calls;
    struct warmcell_policy_info info;
    uint32_t attachment;
    uint32_t attached_as;
};

static const struct warmcell_rule *const no_rules[] = {NULL};

static void capture_network(void *context, const void *result)
{
    struct warmcell_network network;
    abi_copy(&network, sizeof network, result);
    ((struct examiner *)context)->attached_as = network.attachment;
}

static warmcell_op attach(struct examiner *self, const char *id)
{
    const struct warmcell_attach_spec spec = {.size = sizeof spec, .attachment = self->attachment, .id = id};
    warmcell_op op = call_begin(self->caller, "attach()", capture_network);
    call_returned(self->caller, op, self->calls->attach(self->instance->self, op, &spec));
    return op;
}

static void detach(struct examiner *self, const char *id, const char *duty)
{
    warmcell_op op = call_begin(self->caller, "detach()", NULL);
    call_returned(self->caller, op, self->calls->detach(self->instance->self, op, id));
    call_succeeds(self->caller, op, duty);
}

static void check_rules(struct examiner *self, const char *id)
{
    static const struct warmcell_rule rule = {.size = sizeof rule,
                                              .kind = WARMCELL_RULE_IPV4,
                                              .text = "192.0.2.1:443",
                                              .address = {192, 0, 2, 1},
                                              .prefix_length = 32,
                                              .protocol = WARMCELL_TCP,
                                              .first_port = 443,
                                              .last_port = 443};
    const struct warmcell_rule *const one_rule[] = {self->info.rule_kinds & rule.kind ? &rule : NULL, NULL};
    const struct warmcell_rule *const *lists[] = {one_rule, no_rules};
    trial_rule(self->trial, "apply() replaces the rules");
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        warmcell_op op = call_begin(self->caller, "apply()", NULL);
        call_returned(self->caller, op, self->calls->apply(self->instance->self, op, id, lists[i]));
        if (!call_succeeds(self->caller, op, "each claim needs it"))
            return;
    }
    if (!self->calls->denied)
        return;
    trial_rule(self->trial, "denied() gives a list");
    warmcell_op op = call_begin(self->caller, "denied()", NULL);
    call_returned(self->caller, op, self->calls->denied(self->instance->self, op, id));
    if (call_succeeds(self->caller, op, "the sandbox is attached") && !self->caller->calls[op - 1].has_result)
        trial_judge(self->trial, VERDICT_BREACHED, "it gave no struct warmcell_denials");
}

static void check_life(struct examiner *self)
{
    char id[SANDBOX_ID_LENGTH + 1];
    random_hex(id, SANDBOX_ID_LENGTH);
    trial_rule(self->trial, "detach() accepts an id that never was");
    detach(self, id, "the core would repeat it for ever");

    trial_rule(self->trial, "attach() gives a network of the kind that was asked for");
    random_hex(id, SANDBOX_ID_LENGTH);
    bool attached = call_succeeds(self->caller, attach(self, id), "each sandbox needs it");
    if (attached && self->attached_as != self->attachment)
        trial_judge(self->trial, VERDICT_BREACHED, "it gave no struct warmcell_network with attachment %u",
                    self->attachment);
    else if (attached)
        check_rules(self, id);
    trial_rule(self->trial, "detach() can be repeated");
    detach(self, id, "it follows every attach()");
    detach(self, id, "it must accept an id that is gone");

    trial_rule(self->trial, "detach() can overtake attach()");
    random_hex(id, SANDBOX_ID_LENGTH);
    attach(self, id);
    detach(self, id, "it may come while attach() is unfinished");
}

/* A policy may well refuse a namespace that leads nowhere, so here and in reconcile() that is no breach. */
static bool start(struct examiner *self)
{
    if (!self->calls->start)
        return true;
    autofree char *plugins = install_path("plugins");
    const struct warmcell_policy_setup setup = {
        .size = sizeof setup, .flags = WARMCELL_POLICY_PRIVATE, .plugin_dir = plugins};
    struct warmcell_message failure = {""};
    struct error err;
    trial_rule(self->trial, "start() succeeds");
    trial_doing(self->trial, "in start()");
    int32_t status = self->calls->start(self->instance->self, &setup, &failure);
    return status == 0 || (abi_failure(status, &failure, &err) < 0 &&
                           trial_skip(self->trial, "it cannot work here: %s", err.text));
}

static void retire(struct examiner *self)
{
    if (!self->calls->retire)
        return;
    struct warmcell_message failure = {""};
    struct error err;
    trial_rule(self->trial, "retire() succeeds, even after a start() that failed");
    trial_doing(self->trial, "in retire()");
    int32_t status = self->calls->retire(self->instance->self, &failure);
    if (status != 0 && abi_failure(status, &failure, &err) < 0)
        trial_judge(self->trial, VERDICT_BREACHED, "it failed: %s", err.text);
}

static bool reconcile(struct examiner *self)
{
    if (!self->calls->reconcile)
        return true;
    trial_rule(self->trial, "reconcile() opens the pool");
    warmcell_op op = call_begin(self->caller, "reconcile()", NULL);
    call_returned(self->caller, op,
                  self->calls->reconcile(self->instance->self, op, (const char *const[]){NULL}));
    const struct call *call = call_await(self->caller, op, 20 * SECOND);
    return call && (call->status == 0 || trial_skip(self->trial, "it cannot work here: %s", call->message));
}

static bool describe(struct examiner *self)
{
    static const struct warmcell_egress egress = {
        .size = sizeof egress, .always = no_rules, .permit = no_rules, .private_ranges = no_rules};
    struct error err;
    char manager_id[17];
    random_hex(manager_id, sizeof manager_id - 1);
    const struct instance_setup setup = {.pool = "default",
                                         .state_dir = self->trial->folder,
                                         .manager_id = manager_id,
                                         .loop = &self->caller->loop};
    trial_rule(self->trial, "open() and describe() succeed, and declare an attachment");
    trial_doing(self->trial, "in open() or describe()");
    self->instance = instance_open(self->trial->choice, &setup, &err);
    if (!self->instance)
        return trial_skip(self->trial, "it cannot work here: %s", err.text);

    struct warmcell_message failure = {""};
    self->info.size = sizeof self->info;
    int32_t status = self->calls->describe(self->instance->self, &egress, &self->info, &failure);
    if (status != 0 && abi_failure(status, &failure, &err) < 0)
        return trial_skip(self->trial, "it cannot work here: %s", err.text);
    uint32_t local = self->info.attachments & ~(uint32_t)WARMCELL_ATTACHMENT_POD;
    self->attachment = local & WARMCELL_ATTACHMENT_VETH ? WARMCELL_ATTACHMENT_VETH : local & -local;
    return self->info.attachments ||
           trial_breach(self->trial, "info->attachments is 0, so no allocator would fit it");
}

static bool can_go_on(struct examiner *self, bool apart)
{
    if (apart && self->attachment)
        return true;
    trial_rule(self->trial, "its operations behave as the header says");
    return trial_skip(self->trial, "%s",
                      apart ? "that would need a cluster"
                            : "run the check as root, so that it can keep them away from the host's network");
}

/* Like a host that is set up for sandboxes: its loopback is up, and it forwards. */
static bool enter_own_network(void)
{
    if (unshare(CLONE_NEWNET | CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return false;
    autoclose int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP});
    write_setting("/proc/sys/net/ipv4/ip_forward", "1"); /* a policy that needs these says so */
    return true;
}

void check_policy(struct trial *trial)
{
    bool apart = enter_own_network();
    struct examiner self = {.trial = trial, .calls = &trial->choice->plugin->calls.policy};
    self.caller = caller_new(trial, &self);
    bool live = describe(&self) && can_go_on(&self, apart) && caller_attend(self.caller, self.instance);
    if (live && start(&self) && reconcile(&self))
        check_life(&self);
    caller_settle(self.caller);
    if (live)
        retire(&self);
    trial_doing(trial, "in close()");
    instance_close(self.instance);
    caller_free(self.caller);
}
