/* The Claim call, from its request until it is granted or refused. */
#include <string.h>

#include "lib/base/text.h"
#include "programs/manager/internal.h"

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

static void refuse(struct managed_pool *pool, struct lease *lease, enum refusal refusal, const char *message)
{
    pool->meters.refusals[refusal]++;
    audit_lease(lease, "refuse",
                json_pack("{ss so}", "reason", refusal_kinds[refusal].name, "message", audit_text(message)));
    rpc_call_refuse(TAKE(lease->call), refusal_kinds[refusal].code, refusal_kinds[refusal].name, "%s",
                    message);
}

static char *explain(const struct managed_pool *managed_pool, const struct lease *lease, enum outcome outcome)
{
    static const char *const texts[] = {
        [OUTCOME_STALE_ATTEMPT] = "this request has had the same or a higher attempt already",
        [OUTCOME_QUEUE_FULL] = "a pool is limited to 10000 waiting claims",
        [OUTCOME_CANCELLED] = "the claim was withdrawn",
        [OUTCOME_REPLACED] = "a later claim has replaced this one",
        [OUTCOME_STOPPED] = "the manager is stopping",
    };
    const struct pool *pool = &managed_pool->pool;
    if (outcome == OUTCOME_KEY_IN_USE)
        return xformat("the key %s/%s already has a sandbox; release it, or ask to replace it", lease->agent,
                       lease->key_id);
    if (outcome == OUTCOME_POOL_FAILED)
        return xformat("pool \"%s\": %s", lease->pool_name, pool->last_error);
    if (outcome != OUTCOME_TIMED_OUT)
        return xstrdup(texts[outcome]);
    bool full = pool_size(pool) >= pool->limits.capacity && !pool->count[SANDBOX_PROVISIONING];
    return xformat("timed out: pool \"%s\" had no sandbox ready within %s%s%s%s", lease->pool_name,
                   format_duration(lease->wait).text, full ? "; it is at its capacity" : "",
                   pool->last_error[0] ? "; its last error: " : "", pool->last_error);
}

static void turn_away(struct managed_pool *pool, struct lease *lease, enum outcome outcome)
{
    static const enum refusal refusals[] = {
        [OUTCOME_KEY_IN_USE] = REFUSAL_KEY_IN_USE,   [OUTCOME_STALE_ATTEMPT] = REFUSAL_STALE_ATTEMPT,
        [OUTCOME_QUEUE_FULL] = REFUSAL_QUEUE_FULL,   [OUTCOME_TIMED_OUT] = REFUSAL_TIMED_OUT,
        [OUTCOME_POOL_FAILED] = REFUSAL_POOL_FAILED, [OUTCOME_CANCELLED] = REFUSAL_CANCELLED,
        [OUTCOME_REPLACED] = REFUSAL_REPLACED,       [OUTCOME_STOPPED] = REFUSAL_STOPPING,
    };
    autofree char *message = lease->call ? explain(pool, lease, outcome) : NULL;
    if (message)
        refuse(pool, lease, refusals[outcome], message);
    lease_free(lease);
}

void claim_ended(struct claim *claim, enum outcome outcome)
{
    struct lease *lease = lease_of(claim);
    access_count(managed(claim->pool), lease->owner, -1);
    record_end(lease, outcome);
    if (lease->id[0])
        lease_end(lease, outcome);
    else
        turn_away(managed(claim->pool), lease, outcome);
}

static void withdraw(void *context)
{
    struct lease *lease = context;
    engine_end(&lease->claim, OUTCOME_CANCELLED, manager_now(lease->manager));
}

void claim_refuse(struct claim *claim, enum refusal refusal, const char *message)
{
    refuse(managed(claim->pool), lease_of(claim), refusal, message);
    withdraw(lease_of(claim));
}

int claim_check(struct lease *lease, const struct generation *generation, struct error *err)
{
    if (generation->stage == STAGE_CLOSED || lease->checked_for == generation->config_digest)
        return 0;
    if (lease->public_host && generation->assembly.attachment == WARMCELL_ATTACHMENT_NONE)
        return error_set(
            err, ENETUNREACH,
            "pool \"%s\" has no network policy, so its sandboxes cannot be reached from another host",
            lease->pool_name);
    if (allow_check(generation, &lease->rules, &(struct rules){0}, err) < 0)
        return error_result(err);
    lease->checked_for = generation->config_digest;
    return 0;
}

static struct lease *read_claim(struct managed_pool *pool, const PROTO(ClaimRequest) * request,
                                const struct caller *caller)
{
    const PROTO(SandboxKey) *key = request->key;
    struct lease *lease = lease_new(pool, caller->name, key ? key->agent : NULL, key ? key->id : NULL,
                                    secret_hash(request->request_id.data, request->request_id.len).text);
    lease->record.arrived_at = manager_now(pool->manager);
    lease->claim.attempt = request->attempt;
    lease->claim.replace = request->replace;
    lease->claim.unconfirmed = request->will_confirm;
    lease->claim.deadline = lease->record.arrived_at + request->wait_us;
    lease->claim.ttl = request->ttl_us;
    lease->client_certificate = request->client_certificate;
    lease->credentials = caller->credentials;
    lease->credentials.certificate = NULL;
    const struct id_list *groups = &caller->credentials.groups;
    lease->credentials.groups.items = xcalloc(groups->count, sizeof *groups->items);
    for (size_t i = 0; i < groups->count; i++)
        lease->credentials.groups.items[i] = groups->items[i];
    lease->by_operator = caller->is_operator;
    lease->wait = request->wait_us;
    if (caller->our_host)
        lease->public_host = xstrdup(request->manager_host[0] ? request->manager_host : caller->our_host);
    return lease;
}

/* REFUSALS when nothing speaks against it. */
static enum refusal examine(struct managed_pool *pool, struct lease *lease,
                            const PROTO(ClaimRequest) * request, const struct caller *caller,
                            struct error *err)
{
    autorules struct rules rules = {0};
    int access = access_check_claim(pool, caller, &lease->claim, err);
    if (access < 0)
        return access == -EDQUOT ? REFUSAL_LIMIT : REFUSAL_DENIED;
    if (lease_check_ttl(pool, &lease->claim.ttl, err) < 0 ||
        rules_parse_all(&rules, (const char *const *)request->allow, request->n_allow, err) < 0)
        return REFUSAL_INVALID;
    allow_set(lease, &rules);
    if (claim_check(lease, pool->current, err) < 0)
        return REFUSAL_NOT_PERMITTED;
    if (!pool->manager->draining)
        return REFUSALS;
    error_fill(err, EAGAIN, "the manager is draining, and takes no new claims");
    return REFUSAL_DRAINING;
}

static void submit(struct managed_pool *pool, struct lease *lease)
{
    rpc_call_listen(lease->call, &(struct rpc_call_events){.cancelled = withdraw}, lease);
    enum outcome outcome = engine_claim(&pool->pool, &lease->claim, lease->record.arrived_at);
    if (outcome == OUTCOME_ACCEPTED) {
        access_count(pool, lease->owner, 1);
        return;
    }
    if (outcome == OUTCOME_QUEUE_FULL) /* one that is refused for what it asks is no demand on the pool */
        record_end(lease, outcome);
    turn_away(pool, lease, outcome);
}

void serve_claim(struct rpc_call *call, const void *message, void *context)
{
    const PROTO(ClaimRequest) *request = message;
    const struct caller *caller = context;
    const struct config *config = caller->manager->config;
    struct error err;
    int index = config_find_pool(config, request->pool, &err);
    if (index < 0) {
        if (access_check_known(call, caller)) /* the error names the pools */
            rpc_call_refuse(call, RPC_NOT_FOUND, "no-such-pool", "%s", err.text);
        return;
    }
    struct managed_pool *pool = pool_find(caller->manager, config->pools[index].name);
    if (request->base.n_unknown_fields || (request->key && request->key->base.n_unknown_fields)) {
        pool->meters.refusals[REFUSAL_INVALID]++;
        rpc_call_fail(call, RPC_UNIMPLEMENTED, "the claim uses a feature that this manager is too old for");
        return;
    }
    if (malformed(request)) {
        pool->meters.refusals[REFUSAL_INVALID]++;
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "%s", malformed(request));
        return;
    }

    struct lease *lease = read_claim(pool, request, caller);
    lease->call = call;
    enum refusal refusal = examine(pool, lease, request, caller, &err);
    if (refusal == REFUSALS) {
        submit(pool, lease);
        return;
    }
    refuse(pool, lease, refusal, err.text);
    lease_free(lease);
}
