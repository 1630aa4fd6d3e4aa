#include <string.h>
#include <sys/param.h>

#include "lib/base/random.h"
#include "lib/base/text.h"
#include "sdk/c/backoff.h"
#include "sdk/c/internal.h"

#define DEFAULT_WAIT MINUTE
#define LONGEST_PAUSE SECOND

enum {
    ATTEMPTS = 3
};

static int64_t wait_of(const struct warmcell_claim_options *options)
{
    return options->wait == WARMCELL_NO_WAIT ? 0 : options->wait ? options->wait : DEFAULT_WAIT;
}

/* After a call has failed this many times. It pauses first, and waits for a manager that is restarting. */
static bool tries_again(const warmcell_manager *manager, unsigned failures, int64_t deadline,
                        const struct warmcell_error *error)
{
    const char *reason = warmcell_error_reason(error);
    if (strcmp(reason, "no-manager") != 0 && strcmp(reason, "stopping") != 0)
        return false;
    int64_t left = manager->may_restart && !manager->is_private ? deadline - clock_now() : 0;
    int64_t pause = MIN(backoff_pause(failures, LONGEST_PAUSE), left);
    if (failures > 1 && pause > 0) /* the first failure may be that of a connection to the manager before */
        pause_for(pause);
    return left > 0 || failures < ATTEMPTS;
}

/* A connection that broke may have lost a reply. A higher attempt then destroys the sandbox that it granted.
 */
static PROTO(ClaimResponse) * ask(warmcell_manager *manager, const struct warmcell_claim_options *options,
                                  char *certificate, int64_t deadline, struct warmcell_error *error)
{
    uint8_t request_id[16];
    random_bytes(request_id, sizeof request_id);
    PROTO(SandboxKey) key = PROTO_INIT(SANDBOX_KEY);
    key.agent = (char *)options->key_agent;
    key.id = (char *)options->key_id;

    PROTO(ClaimRequest) request = PROTO_INIT(CLAIM_REQUEST);
    request.pool = (char *)options->pool;
    request.key = key.agent || key.id ? &key : NULL;
    request.replace = !!(options->flags & WARMCELL_REPLACE);
    request.client_certificate = certificate;
    request.request_id = (ProtobufCBinaryData){sizeof request_id, request_id};
    request.ttl_us = options->ttl;
    request.wait_us = wait_of(options);
    request.will_confirm = !!request.key;
    request.allow = (char **)options->allow;
    request.n_allow = list_length(options->allow);
    autofree char *host = request.manager_host = manager_host(manager);

    int64_t timeout = MIN(MAX(request.wait_us, 0), 1000 * DAY) + CONTROL_TIMEOUT;
    for (request.attempt = 1;; request.attempt++) {
        PROTO(ClaimResponse) *response = control_call(manager, &RPC_CLAIM, &request, timeout, error);
        if (response || !tries_again(manager, request.attempt, deadline, error))
            return response;
        request.wait_us = MAX(0, deadline - clock_now());
    }
}

/* Until this, a claim with the same key takes the lease's place. */
static int confirm(warmcell_sandbox *sandbox, int64_t deadline, struct warmcell_error *error)
{
    int code = 0;
    for (unsigned failures = 1; (code = warmcell_renew(sandbox, sandbox->grant.ttl, error)); failures++)
        if (!tries_again(sandbox->manager, failures, deadline, error))
            break;
    if (code != WARMCELL_ERROR_NOT_FOUND || strcmp(warmcell_error_reason(error), "replaced") != 0)
        return code;
    client_error(error, WARMCELL_ERROR_EXISTS,
                 "the key already has a sandbox, from a claim that came at the same time");
    client_set_reason(error, "key-in-use");
    return WARMCELL_ERROR_EXISTS;
}

static int set_environment(warmcell_sandbox *sandbox, const char *const *env, struct warmcell_error *error)
{
    PROTO(SetEnvironmentRequest) request = PROTO_INIT(SET_ENVIRONMENT_REQUEST);
    autofree ProtobufCBinaryData *pairs = request.env = rpc_bytes_list(env, &request.n_env);
    if (!request.n_env)
        return 0;
    struct rpc_status status;
    automessage void *response = rpc_unary(sandbox->client, &RPC_SET_ENVIRONMENT, &request, MINUTE, &status);
    return response ? 0 : client_guest_failure(sandbox, &status, error);
}

static void give_back(warmcell_manager *manager, const PROTO(ClaimResponse) * claimed)
{
    PROTO(ReleaseRequest) request = PROTO_INIT(RELEASE_REQUEST);
    request.id = claimed->lease->id;
    request.lease_token = claimed->lease_token;
    rpc_message_free(control_call(manager, &RPC_RELEASE, &request, CONTROL_TIMEOUT, NULL));
}

static int claim(warmcell_manager *manager, const struct warmcell_claim_options *options,
                 warmcell_sandbox **sandbox, struct warmcell_error *error)
{
    __attribute__((cleanup(grant_clear))) struct grant grant = {0};
    struct error err;
    if (keys_take(manager->keys, &grant.identity, &err) < 0)
        return client_fail(error, WARMCELL_ERROR_OTHER, "%s", err.text);
    int64_t deadline = clock_now() + MIN(MAX(wait_of(options), 0), 1000 * DAY);
    automessage PROTO(ClaimResponse) *response =
        ask(manager, options, grant.identity.certificate, deadline, error);
    if (!response)
        return error->code;
    if (!response->lease || !is_sandbox_id(response->lease->id))
        return client_fail(error, WARMCELL_ERROR_OTHER, "the manager's reply names no sandbox");

    grant.id = xstrdup(response->lease->id);
    grant.endpoint = xstrdup(response->endpoint);
    grant.isolation = xstrdup(response->lease->isolation);
    grant.sandbox_certificate = xstrdup(response->sandbox_certificate);
    grant.lease_token = xstrdup(response->lease_token);
    grant.ttl = response->ttl_us;
    grant.disk = response->disk_bytes;
    int code = sandbox_open(&grant, manager, options->flags, true, sandbox, error);
    if (!code)
        code = set_environment(*sandbox, options->env, error);
    if (!code && response->lease->key)
        code = confirm(*sandbox, deadline, error);
    if (code) {
        warmcell_sandbox_close(TAKE(*sandbox));
        give_back(manager, response);
    }
    return code;
}

int warmcell_claim(warmcell_manager *manager, const struct warmcell_claim_options *theirs,
                   warmcell_sandbox **sandbox, struct warmcell_error *error)
{
    struct warmcell_error unread;
    struct warmcell_claim_options options = {0};
    *sandbox = NULL;
    int code = theirs ? client_copy_sized(&options, sizeof options, theirs,
                                          WARMCELL_REPLACE | WARMCELL_NO_RENEWAL, error)
                      : 0;
    return code ? code : claim(manager, &options, sandbox, error ? error : &unread);
}
