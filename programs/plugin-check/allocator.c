/* The contract of <warmcell/allocator.h>. It starts real sandboxes, with default settings and no network. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "core/assembly.h"
#include "lib/base/files.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/base/unix_socket.h"
#include "programs/plugin-check/calls.h"

struct examiner {
    struct trial *trial;
    struct caller *caller;
    struct assembly assembly;
    const struct warmcell_allocator *calls;
    char bootstrap[4096], data[4096];
    bool lists_any;
};

static void capture_endpoints(void *context, const void *result)
{
    struct examiner *self = context;
    struct warmcell_endpoints endpoints;
    abi_copy(&endpoints, sizeof endpoints, result);
    snprintf(self->bootstrap, sizeof self->bootstrap, "%s", endpoints.bootstrap ? endpoints.bootstrap : "");
    snprintf(self->data, sizeof self->data, "%s", endpoints.data ? endpoints.data : "");
}

static void capture_ids(void *context, const void *result)
{
    struct warmcell_sandbox_ids list;
    abi_copy(&list, sizeof list, result);
    ((struct examiner *)context)->lists_any = list.ids && list.ids[0];
}

static bool is_listening(const char *endpoint)
{
    struct error ignored;
    autoclose int fd = unix_target_path(endpoint) ? unix_connect(unix_target_path(endpoint), &ignored) : -1;
    return fd >= 0;
}

static warmcell_op create(struct examiner *self, const char *id)
{
    static const struct warmcell_network loopback = {.size = sizeof loopback,
                                                     .attachment = WARMCELL_ATTACHMENT_NONE};
    const struct warmcell_sandbox_spec spec = {.size = sizeof spec,
                                               .flags = WARMCELL_SANDBOX_DIES_WITH_MANAGER |
                                                        WARMCELL_SANDBOX_AWAITED,
                                               .id = id,
                                               .settings = &self->assembly.settings,
                                               .network = &loopback};
    warmcell_op op = call_begin(self->caller, "create()", capture_endpoints);
    call_returned(self->caller, op, self->calls->create(self->assembly.allocator->self, op, &spec));
    return op;
}

static bool destroy(struct examiner *self, const char *id, const char *duty)
{
    warmcell_op op = call_begin(self->caller, "destroy()", NULL);
    call_returned(self->caller, op, self->calls->destroy(self->assembly.allocator->self, op, id));
    if (!call_succeeds(self->caller, op, duty))
        return false;
    autostrv struct strv names = {0};
    list_folder(AT_FDCWD, self->assembly.allocator->state_dir, &names);
    for (size_t i = 0; i < names.count; i++)
        if (strstr(names.items[i], id))
            return trial_breach(self->trial, "destroy() finished, and %s is still in the state folder",
                                names.items[i]);
    return true;
}

static bool check_list(struct examiner *self)
{
    trial_rule(self->trial, "list() finds nothing for a new owner");
    warmcell_op op = call_begin(self->caller, "list()", capture_ids);
    call_returned(self->caller, op, self->calls->list(self->assembly.allocator->self, op));
    if (!call_succeeds(self->caller, op, "the pool stays shut until it succeeds"))
        return false;
    if (!self->caller->calls[op - 1].has_result)
        return trial_breach(self->trial, "it gave no struct warmcell_sandbox_ids");
    return !self->lists_any ||
           trial_breach(self->trial,
                        "it listed sandboxes that are not of host->owner, and the core would destroy them");
}

static bool check_create(struct examiner *self, const char *id)
{
    trial_rule(self->trial, "create() gives the endpoints of a guest that listens");
    const struct call *call =
        call_await(self->caller, create(self, id),
                   assembly_limits(&self->assembly, self->assembly.config).start_timeout);
    if (!call)
        return false;
    if (call->status != 0)
        return trial_breach(self->trial, "it failed: %s; if it cannot work here, describe() should say so",
                            call->message);
    if (!self->bootstrap[0] || !self->data[0])
        return trial_breach(self->trial, "it gave no struct warmcell_endpoints with both endpoints");
    return (is_listening(self->bootstrap) && is_listening(self->data)) ||
           trial_breach(self->trial, "it finished before %s and %s both took connections", self->bootstrap,
                        self->data);
}

static void check_life(struct examiner *self)
{
    char id[SANDBOX_ID_LENGTH + 1];
    random_hex(id, SANDBOX_ID_LENGTH);
    if (self->calls->list)
        check_list(self);
    trial_rule(self->trial, "destroy() accepts an id that never was");
    destroy(self, id, "the core would repeat it for ever");

    random_hex(id, SANDBOX_ID_LENGTH);
    bool created = check_create(self, id);
    trial_rule(self->trial, "destroy() leaves nothing, and can be repeated");
    if (destroy(self, id, "it follows every create()") && created && is_listening(self->data))
        trial_judge(self->trial, VERDICT_BREACHED, "destroy() finished, and %s still takes connections",
                    self->data);
    destroy(self, id, "it must accept an id that is gone");

    trial_rule(self->trial, "destroy() can overtake create()");
    random_hex(id, SANDBOX_ID_LENGTH);
    create(self, id);
    destroy(self, id, "it may come while create() is unfinished");
}

void check_allocator(struct trial *trial)
{
    struct error err;
    trial_rule(trial, "open() and describe() succeed, and declare an isolation class");
    struct config *config = config_embedded(NULL, &err);
    if (!config) {
        trial_judge(trial, VERDICT_NOT_CHECKED, "%s", err.text);
        return;
    }
    struct pool_config pool = config->pools[0];
    struct config shown = {.file = "the default pool", .state_dir = (char *)trial->folder};
    pool.allocator = *trial->choice;
    random_hex(shown.manager_id, sizeof shown.manager_id - 1);

    autofree struct examiner *self = xcalloc(1, sizeof *self);
    self->trial = trial;
    self->calls = &trial->choice->plugin->calls.allocator;
    self->caller = caller_new(trial, self);
    trial_doing(trial, "in open() or describe()");
    if (assembly_open(&self->assembly, &shown, &pool, (struct assembly_setup){.loop = &self->caller->loop},
                      &err) < 0)
        /* Any other failure is the plugin saying that it cannot work here, as it should. */
        trial_judge(trial, err.code == EPROTO ? VERDICT_BREACHED : VERDICT_NOT_CHECKED, "%s", err.text);
    else if (caller_attend(self->caller, self->assembly.allocator))
        check_life(self);
    caller_settle(self->caller);
    trial_doing(trial, "in close()");
    assembly_close(&self->assembly);
    caller_free(self->caller);
    config_free(config);
}
