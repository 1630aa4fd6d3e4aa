/* The Claim call, from its request to its reply. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "manager/internal.h"
#include "manager/network.h"

enum {
    LONGEST_KEY_PART = 256,
    SHORTEST_REQUEST_ID = 16,
    LONGEST_REQUEST_ID = 64,
};

static bool is_key_part(const char *text)
{
    return text[0] && strlen(text) <= LONGEST_KEY_PART && text_is_printable(text);
}

static bool is_host(const char *text)
{
    const char *const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:[]";
    return strlen(text) <= LONGEST_NAME + 1 && !text[strspn(text, allowed)];
}

/* The certificate is left for the guest to parse, so that no copy of it is made here. */
static const char *malformed(const PROTO(ClaimRequest) * request)
{
    if (!strstr(request->client_certificate, "-----BEGIN CERTIFICATE-----") ||
        strlen(request->client_certificate) > MAX_CERTIFICATE_SIZE)
        return "client_certificate must be a PEM certificate of at most 8 KiB";
    if (request->request_id.len < SHORTEST_REQUEST_ID || request->request_id.len > LONGEST_REQUEST_ID)
        return "request_id must be 16 to 64 random bytes";
    if (request->key && (!is_key_part(request->key->agent) || !is_key_part(request->key->id)))
        return "each part of a key must be 1 to 256 bytes of printable text";
    if (request->wait_us < 0 || request->wait_us > MAX_LEASE)
        return "the wait must be from 0 to 365 days";
    if (request->manager_host[0] && !is_host(request->manager_host))
        return "manager_host must be a name or an address, with brackets around IPv6";
    return NULL;
}

static void refuse(struct lease *lease, enum outcome outcome)
{
    static const struct {
        enum rpc_code code;
        const char *text;
    } refusals[] = {
        [OUTCOME_STALE_ATTEMPT] = {RPC_ALREADY_EXISTS,
                                   "this request has had the same or a higher attempt already"},
        [OUTCOME_QUEUE_FULL] = {RPC_RESOURCE_EXHAUSTED, "a pool is limited to 10000 waiting claims"},
        [OUTCOME_CANCELLED] = {RPC_CANCELLED, "the claim was withdrawn"},
        [OUTCOME_REPLACED] = {RPC_ABORTED, "a later claim has replaced this one"},
        [OUTCOME_STOPPED] = {RPC_UNAVAILABLE, "the manager is stopping"},
    };
    struct rpc_call *call = TAKE(lease->call);
    struct pool *pool = lease->claim.pool;
    if (outcome == OUTCOME_KEY_IN_USE) {
        rpc_call_fail(call, RPC_ALREADY_EXISTS,
                      "the key %s/%s already has a sandbox; release it, or ask to replace it", lease->agent,
                      lease->key_id);
    } else if (outcome == OUTCOME_POOL_FAILED) {
        rpc_call_fail(call, RPC_ABORTED, "pool \"%s\": %s", managed(pool)->assembly.config->name,
                      pool->last_error);
    } else if (outcome == OUTCOME_TIMED_OUT) {
        bool full = pool_size(pool) >= pool->limits.capacity && !pool->count[SANDBOX_PROVISIONING];
        rpc_call_fail(call, RPC_DEADLINE_EXCEEDED,
                      "timed out: pool \"%s\" had no sandbox ready within %s%s%s%s",
                      managed(pool)->assembly.config->name, format_duration(lease->wait).text,
                      full ? "; it is at its capacity" : "", pool->last_error[0] ? "; its last error: " : "",
                      pool->last_error);
    } else {
        rpc_call_fail(call, refusals[outcome].code, "%s", refusals[outcome].text);
    }
}

void claim_ended(struct claim *claim, enum outcome outcome)
{
    struct lease *lease = lease_of(claim);
    record_end(lease, outcome);
    if (lease->id[0]) {
        lease_end(lease, outcome);
        return;
    }
    if (lease->call)
        refuse(lease, outcome);
    lease_free(lease);
}

static void withdraw(void *context)
{
    struct lease *lease = context;
    engine_end(&lease->claim, OUTCOME_CANCELLED, manager_now(lease->manager));
}

void claim_refuse(struct claim *claim, const struct rpc_status *status)
{
    rpc_call_fail(TAKE(lease_of(claim)->call), status->code, "%s", status->text);
    withdraw(lease_of(claim));
}

void claim_granted(struct claim *claim)
{
    struct lease *lease = lease_of(claim);
    struct managed_sandbox *sandbox = managed_sandbox(claim->sandbox);
    sandbox->lease = lease;
    record_grant(lease);
    lease_begin(lease, sandbox->id);

    automessage PROTO(InitializeTLSResponse) *fuse = TAKE(sandbox->fuse);
    struct lease_message described;
    PROTO(ClaimResponse) response = PROTO_INIT(CLAIM_RESPONSE);
    response.lease = lease_describe(lease, &described);
    response.lease_token = lease->token;
    autofree char *forwarded =
        lease->public_host ? xformat("%s:%u", lease->public_host, sandbox->network->view.public_port) : NULL;
    response.endpoint = forwarded ? forwarded : sandbox->data_endpoint;
    response.sandbox_certificate = fuse->sandbox_certificate;
    response.ttl_us = claim->ttl;
    lease->client_certificate = NULL;
    rpc_call_reply(TAKE(lease->call), &response);
}

/* Both names start with the caller's, so nobody can take or disturb another's key or request. */
static void name_claim(struct lease *lease, const PROTO(ClaimRequest) * request)
{
    char hex[2 * LONGEST_REQUEST_ID + 1] = "";
    for (size_t i = 0; i < request->request_id.len; i++)
        snprintf(hex + 2 * i, 3, "%02x", request->request_id.data[i]);
    lease->claim.request = xformat("%s\n%s", lease->owner, hex);
    if (!request->key)
        return;
    lease->agent = xstrdup(request->key->agent);
    lease->key_id = xstrdup(request->key->id);
    lease->claim.key = xformat("%s\n%s\n%s", lease->owner, lease->agent, lease->key_id);
}

static void submit(struct rpc_call *call, const PROTO(ClaimRequest) * request, const struct caller *caller,
                   struct managed_pool *pool, int64_t ttl)
{
    autorules struct rules rules = {0};
    if (!allow_read(call, pool, request->allow, request->n_allow, &rules))
        return;
    int64_t now = manager_now(caller->manager);
    struct lease *lease = xmalloc(sizeof *lease);
    *lease = (struct lease){
        .claim = {.attempt = request->attempt,
                  .replace = request->replace,
                  .deadline = now + request->wait_us,
                  .ttl = ttl},
        .manager = caller->manager,
        .owner = xstrdup(caller->name),
        .call = call,
        .client_certificate = request->client_certificate,
        .wait = request->wait_us,
    };
    allow_set(lease, &rules);
    if (caller->our_host && pool->assembly.attachment == WARMCELL_ATTACHMENT_VETH)
        lease->public_host = xstrdup(request->manager_host[0] ? request->manager_host : caller->our_host);
    name_claim(lease, request);
    record_arrival(lease, pool, now);
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = withdraw}, lease);
    enum outcome outcome = engine_claim(&pool->pool, &lease->claim, now);
    if (outcome != OUTCOME_ACCEPTED)
        claim_ended(&lease->claim, outcome);
}

void serve_claim(struct rpc_call *call, const void *message, void *context)
{
    const PROTO(ClaimRequest) *request = message;
    const struct caller *caller = context;
    const struct config *config = caller->manager->config;
    struct error err;
    int index = config_find_pool(config, request->pool, &err);
    int64_t ttl = request->ttl_us;
    if (index < 0)
        rpc_call_fail(call, RPC_NOT_FOUND, "%s", err.text);
    else if (malformed(request))
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "%s", malformed(request));
    else if (caller->our_host &&
             caller->manager->pools[index].assembly.attachment == WARMCELL_ATTACHMENT_NONE)
        rpc_call_fail(
            call, RPC_FAILED_PRECONDITION,
            "pool \"%s\" has no network policy, so its sandboxes cannot be reached from another host",
            config->pools[index].name);
    else if (lease_check_ttl(call, &caller->manager->pools[index], &ttl))
        submit(call, request, caller, &caller->manager->pools[index], ttl);
}
