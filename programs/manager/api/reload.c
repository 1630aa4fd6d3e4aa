/* Reads the config file again, on SIGHUP or on request. */
#include "lib/base/log.h"
#include "programs/manager/internal.h"
#include "programs/manager/outputs/notify.h"

static bool is_same(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static int check_fixed_settings(const struct config *running, const struct config *config, struct error *err)
{
    autofree char *state_dir = realpath(config->state_dir, NULL);
    const char *changed = NULL;
    if (!is_same(running->state_dir, state_dir))
        changed = "state_dir";
    else if (!is_same(running->socket_path, config->socket_path) ||
             !is_same(running->remote.listen.text, config->remote.listen.text))
        changed = "listen";
    else if (!is_same(running->remote.tls_dir, config->remote.tls_dir))
        changed = "tls.dir";
    return changed ? error_set(err, EINVAL, "%s: manager.%s has changed, which takes a restart", config->file,
                               changed)
                   : 0;
}

static int apply(struct manager *manager, struct strv *changes, struct error *err)
{
    if (manager->engine.stopping)
        return error_set(err, ENOTSUP, "the manager is stopping");
    if (manager->config->is_embedded || manager->options->is_private)
        return error_set(err, ENOTSUP, "this manager has no config file to read; start it with --config");
    notify_reloading();
    struct config *config = config_load(manager->config->path, false, err);
    struct transition *transition = NULL;
    if (config && check_fixed_settings(manager->config, config, err) == 0) {
        config_take_places(config, manager->config);
        transition = transition_prepare(manager, config, err);
    }
    if (transition)
        transition_commit(transition, changes);
    config_free(config);
    notify_ready();
    return transition ? 0 : error_set(err, EINVAL, "%s", err->text);
}

static int reload(struct manager *manager, const char *by, struct strv *changes, struct error *err)
{
    int result = apply(manager, changes, err);
    if (result < 0) {
        manager->failed_reloads++;
        log_error("the reload was refused, and nothing has changed: %s", err->text);
        audit(manager, "reload", json_pack("{ss so}", "by", by, "error", audit_text(err->text)));
        return result;
    }
    manager->reloads++;
    for (size_t i = 0; i < changes->count; i++)
        log_info("%s", changes->items[i]);
    log_info("reloaded %s", manager->config->path);
    audit(manager, "reload", json_pack("{ss so}", "by", by, "changes", audit_texts(changes)));
    return 0;
}

void reload_on_signal(struct manager *manager)
{
    autostrv struct strv changes = {0};
    reload(manager, "signal", &changes, &(struct error){0});
}

void serve_reload(struct rpc_call *call, const void *request, void *context)
{
    (void)request;
    const struct caller *caller = context;
    autostrv struct strv changes = {0};
    struct error err;
    if (!access_check_operator(call, caller))
        return;
    if (reload(caller->manager, caller->name, &changes, &err) < 0) {
        rpc_call_fail(call, err.code == EINVAL ? RPC_INVALID_ARGUMENT : RPC_FAILED_PRECONDITION, "%s",
                      err.text);
        return;
    }
    PROTO(ReloadResponse) response = PROTO_INIT(RELOAD_RESPONSE);
    response.n_changes = changes.count;
    response.changes = changes.items;
    rpc_call_reply(call, &response);
}
