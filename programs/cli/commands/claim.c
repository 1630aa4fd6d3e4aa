#include <signal.h>
#include <string.h>

#include "programs/cli/denials.h"
#include "programs/cli/execution.h"
#include "programs/cli/handles.h"
#include "programs/cli/output.h"

static int publish(const warmcell_sandbox *sandbox, bool json, struct error *err)
{
    if (handle_save(sandbox, err) < 0)
        return error_result(err);
    signal(SIGPIPE, SIG_IGN);
    if (json)
        print_json(json_pack("{ss so so}", "id", warmcell_sandbox_id(sandbox), "endpoint",
                             json_text(warmcell_sandbox_endpoint(sandbox)), "isolation",
                             json_text(warmcell_sandbox_isolation(sandbox))));
    else
        puts(warmcell_sandbox_id(sandbox));
    return fflush(stdout) == 0 ? 0 : error_errno(err, "cannot print the sandbox's id");
}

static int claim(const struct command *self, const char *address,
                 const struct warmcell_claim_options *options, bool json)
{
    struct error err;
    struct warmcell_error error;
    automanager warmcell_manager *manager = NULL;
    autosandbox warmcell_sandbox *sandbox = NULL;
    if (warmcell_manager_open(address, &manager, &error))
        return command_failed(self, error.message);
    if (handles_prepare(&err) < 0)
        return command_failed(self, err.text);
    if (warmcell_claim(manager, options, &sandbox, &error)) {
        autofree char *message =
            xformat("%s%s", error.code == WARMCELL_ERROR_EXISTS ? "ALREADY_EXISTS: " : "", error.message);
        return command_failed(self, message);
    }
    if (publish(sandbox, json, &err) == 0)
        return 0;

    /* Nobody could ever use it. */
    warmcell_release(sandbox, 0, NULL);
    handle_remove(warmcell_sandbox_id(sandbox));
    return command_failed(self, err.text);
}

static int claim_main(const struct command *self, char **argv)
{
    struct warmcell_claim_options options = {.size = sizeof options};
    autostrv struct strv allow = {0};
    autostrv struct strv env = {0};
    const char *address = NULL;
    const char *key = NULL;
    int64_t ttl = UNSET;
    int64_t wait = UNSET;
    bool replace = false;
    bool json = false;
    const struct flag flags[] = {
        FLAG_POOL(&options.pool),
        {"--key", "AGENT/ID", "a name of yours that has at most one live sandbox", .text = &key},
        {"--replace", NULL, "end the sandbox that the key has, instead of failing", .toggle = &replace},
        FLAG_ALLOW(&allow),
        FLAG_ENV(&env),
        {"--ttl", "D", "how long the lease lasts unless it is renewed; by default the pool's lease",
         .duration = &ttl},
        {"--wait", "D", "how long to wait when no sandbox is ready; by default 1m", .duration = &wait},
        FLAG_JSON(&json),
        FLAG_MANAGER(&address),
        {0},
    };
    command_parse(self, argv, flags);
    const char *slash = key ? strchr(key, '/') : NULL;
    if (key && (!slash || slash == key || !slash[1]))
        command_misused(self, "--key is AGENT/ID, such as agent-7/incident-42");
    if (replace && !key)
        command_misused(self, "--replace needs --key");
    if (ttl == 0)
        command_misused(self, "--ttl must be more than 0");
    execution_resolve_env(self, &env);
    check_rules(self, &allow);

    autofree char *agent = key ? xstrndup(key, (size_t)(slash - key)) : NULL;
    options.flags = WARMCELL_NO_RENEWAL | (replace ? WARMCELL_REPLACE : 0);
    options.key_agent = agent;
    options.key_id = key ? slash + 1 : NULL;
    options.allow = strv_items(&allow);
    options.env = strv_items(&env);
    options.ttl = ttl == UNSET ? 0 : ttl;
    options.wait = wait == UNSET ? 0 : wait ? wait : WARMCELL_NO_WAIT;
    return claim(self, address, &options, json);
}

const struct command command_claim = {
    .name = "claim",
    .summary = "Lease a fresh sandbox, and print its id",
    .usage = "[OPTIONS]",
    .details = "It saves the sandbox's handle, a secret, under WARMCELL_HOME for the other subcommands.",
    .example = "id=$(warmcell claim --key agent-7/incident-42 --ttl 30m)",
    .main = claim_main,
};
