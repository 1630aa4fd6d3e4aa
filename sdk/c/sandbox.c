/* A sandbox object, and its lease. */
#include "sdk/c/internal.h"

void grant_clear(struct grant *grant)
{
    free(grant->id);
    free(grant->endpoint);
    free(grant->isolation);
    free(grant->sandbox_certificate);
    free_secret(grant->lease_token);
    identity_clear(&grant->identity);
    *grant = (struct grant){0};
}

int sandbox_open(struct grant *grant, warmcell_manager *manager, uint32_t flags, bool just_claimed,
                 warmcell_sandbox **result, struct warmcell_error *error)
{
    warmcell_sandbox *sandbox = xmalloc(sizeof *sandbox);
    *sandbox = (warmcell_sandbox){.grant = *grant, .manager = manager_share(manager)};
    *grant = (struct grant){0};

    struct error err;
    sandbox->client = rpc_client_pinned(sandbox->grant.endpoint, &sandbox->grant.identity,
                                        sandbox->grant.sandbox_certificate, &err);
    if (sandbox->client &&
        ((flags & WARMCELL_NO_RENEWAL) || (sandbox->renewal = renewal_start(sandbox, just_claimed, &err)))) {
        *result = sandbox;
        return 0;
    }
    int code = err.code == ENOENT ? WARMCELL_ERROR_SANDBOX_GONE : WARMCELL_ERROR_OTHER;
    client_error(error, code, "cannot use sandbox %s: %s", sandbox->grant.id, err.text);
    warmcell_sandbox_close(sandbox);
    return code;
}

void warmcell_sandbox_close(warmcell_sandbox *sandbox)
{
    if (!sandbox)
        return;
    renewal_stop(sandbox->renewal);
    rpc_client_free(sandbox->client);
    warmcell_manager_close(sandbox->manager);
    grant_clear(&sandbox->grant);
    free(sandbox);
}

const char *warmcell_sandbox_id(const warmcell_sandbox *sandbox)
{
    return sandbox->grant.id;
}

const char *warmcell_sandbox_endpoint(const warmcell_sandbox *sandbox)
{
    return sandbox->grant.endpoint;
}

const char *warmcell_sandbox_isolation(const warmcell_sandbox *sandbox)
{
    return sandbox->grant.isolation;
}

const char *control_lease_token(const warmcell_sandbox *sandbox)
{
    return sandbox->grant.lease_token;
}

const char *control_manager_address(const warmcell_sandbox *sandbox)
{
    return sandbox->manager->address;
}

const char *control_tls_dir(const warmcell_sandbox *sandbox)
{
    return sandbox->manager->tls_dir;
}

int sandbox_call(warmcell_sandbox *sandbox, const struct rpc_method *method, const void *request,
                 int64_t timeout, struct warmcell_error *error)
{
    struct warmcell_error unread;
    error = error ? error : &unread;
    automessage void *response = control_call(sandbox->manager, method, request, timeout, error);
    return response ? 0 : error->code;
}

int warmcell_renew(warmcell_sandbox *sandbox, int64_t ttl, struct warmcell_error *error)
{
    PROTO(RenewRequest) request = PROTO_INIT(RENEW_REQUEST);
    request.id = sandbox->grant.id;
    request.lease_token = sandbox->grant.lease_token;
    request.ttl_us = ttl;
    int code = sandbox_call(sandbox, &RPC_RENEW, &request, CONTROL_TIMEOUT, error);
    if (!code) /* with no ttl we do not know the end, so it is renewed at once */
        renewal_expect_end(sandbox->renewal, ttl);
    return code;
}

int warmcell_release(warmcell_sandbox *sandbox, uint32_t flags, struct warmcell_error *error)
{
    PROTO(ReleaseRequest) request = PROTO_INIT(RELEASE_REQUEST);
    request.id = sandbox->grant.id;
    request.lease_token = sandbox->grant.lease_token;
    request.wait_until_gone = !!(flags & WARMCELL_UNTIL_GONE);
    return sandbox_call(sandbox, &RPC_RELEASE, &request,
                        request.wait_until_gone ? RELEASE_TIMEOUT : CONTROL_TIMEOUT, error);
}
