#include <sys/param.h>

#include "lib/base/random.h"
#include "lib/base/text.h"
#include "sdk/c/internal.h"

#define DEFAULT_WAIT MINUTE

enum {
    ATTEMPTS = 3
};

/* A connection that broke may have lost a reply. A higher attempt then destroys the sandbox that it granted.
 */
static PROTO(ClaimResponse) * ask(warmcell_manager *manager, const struct warmcell_claim_options *options,
                                  char *certificate, struct warmcell_error *error)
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
    request.wait_us = options->wait == WARMCELL_NO_WAIT ? 0 : options->wait ? options->wait : DEFAULT_WAIT;
    request.allow = (char **)options->allow;
    request.n_allow = list_length(options->allow);
    autofree char *host = request.manager_host = manager_host(manager);

    int64_t timeout = MIN(MAX(request.wait_us, 0), 1000 * DAY) + CONTROL_TIMEOUT;
    for (request.attempt = 1;; request.attempt++) {
        PROTO(ClaimResponse) *response = control_call(manager, &RPC_CLAIM, &request, timeout, error);
        if (response || error->code != WARMCELL_ERROR_NO_MANAGER || request.attempt == ATTEMPTS)
            return response;
    }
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
    automessage PROTO(ClaimResponse) *response = ask(manager, options, grant.identity.certificate, error);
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
