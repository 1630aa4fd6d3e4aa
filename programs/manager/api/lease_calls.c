/* The calls on a lease that need no plugin: Renew, Release and GetLease. */
#include <sys/param.h>

#include "lib/base/tree.h"
#include "programs/manager/internal.h"

int lease_check_ttl(const struct managed_pool *pool, int64_t *ttl, struct error *err)
{
    if (!*ttl)
        *ttl = pool->lease;
    if (*ttl >= MIN_LEASE && *ttl <= MAX_LEASE)
        return 0;
    return error_set(err, EINVAL, "a lease lasts from %s to %s", format_duration(MIN_LEASE).text,
                     format_duration(MAX_LEASE).text);
}

/* NULL after it has failed the call. */
static struct lease *find(struct rpc_call *call, const struct caller *caller, const char *id,
                          const char *token)
{
    char *found = tree_find(&caller->manager->leases, id, by_text);
    struct lease *lease = found ? CONTAINER_OF(found, struct lease, id) : NULL;
    if (!lease)
        rpc_call_refuse(call, RPC_NOT_FOUND, "no-such-lease",
                        "the manager has no lease %.64s; `warmcell list` shows those in force", id);
    else if (!caller->is_operator &&
             !secrets_equal(secret_hash(token, strlen(token)).text, lease->token_hash.text))
        rpc_call_fail(call, RPC_PERMISSION_DENIED,
                      "sandbox %s takes its lease token, which is in its handle, or an operator", id);
    else
        return lease;
    return NULL;
}

static struct lease *find_in_force(struct rpc_call *call, const struct caller *caller, const char *id,
                                   const char *token)
{
    struct lease *lease = find(call, caller, id, token);
    if (lease && lease->end_reason)
        lease_refuse_ended(call, TAKE(lease));
    return lease;
}

struct lease *lease_find_guarded(struct rpc_call *call, const struct caller *caller, const char *id,
                                 const char *token)
{
    struct lease *lease = find_in_force(call, caller, id, token);
    if (!lease || managed_sandbox(lease->claim.sandbox)->generation->stage == STAGE_RECONCILED)
        return lease;
    rpc_call_refuse(call, RPC_UNAVAILABLE, "restarting",
                    "the manager has restarted, and has yet to take back the network of sandbox %s", id);
    return NULL;
}

void serve_renew(struct rpc_call *call, const void *message, void *caller)
{
    const PROTO(RenewRequest) *request = message;
    struct lease *lease = find_in_force(call, caller, request->id, request->lease_token);
    int64_t ttl = request->ttl_us;
    struct error err;
    if (!lease)
        return;
    if (lease_check_ttl(managed(lease->claim.pool), &ttl, &err) < 0) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "%s", err.text);
        return;
    }

    const struct manager *manager = lease->manager;
    int64_t now = manager_now(manager);
    int64_t expires_at = request->never_shorten ? MAX(now + ttl, lease->claim.expires_at) : now + ttl;
    bool stored = store_set_expiry(manager->store, lease->id, manager_utc(manager, expires_at), &err) == 0;
    lease->claim.unconfirmed &= !stored;
    /* A full disk must not end the work of a client that keeps asking. */
    engine_renew(&lease->claim, ttl, request->never_shorten || !stored, now);
    if (!stored) {
        rpc_call_refuse(call, RPC_RESOURCE_EXHAUSTED, "store-failed", "%s", err.text);
        return;
    }
    struct lease_message described;
    PROTO(RenewResponse) response = PROTO_INIT(RENEW_RESPONSE);
    response.lease = lease_describe(lease, &described);
    rpc_call_reply(call, &response);
}

void serve_release(struct rpc_call *call, const void *message, void *context)
{
    const PROTO(ReleaseRequest) *request = message;
    const struct caller *caller = context;
    struct lease *lease = find(call, caller, request->id, request->lease_token);
    if (!lease)
        return;
    if (!lease->end_reason) {
        lease->ended_by = xstrdup(caller->name);
        engine_end(&lease->claim, OUTCOME_RELEASED, manager_now(lease->manager));
    }
    const struct managed_sandbox *left =
        request->wait_until_gone ? sandbox_find(lease->manager, lease->id) : NULL;
    if (!left)
        lease_answer(call, lease, true);
    else if (left->generation->stage == STAGE_CLOSED)
        rpc_call_fail(call, RPC_FAILED_PRECONDITION, "the lease has ended, but sandbox %s still runs: %s",
                      lease->id, left->pool->pool.last_error);
    else
        lease_await(call, lease, true);
}

void serve_get_lease(struct rpc_call *call, const void *message, void *caller)
{
    const PROTO(GetLeaseRequest) *request = message;
    struct lease *lease = find(call, caller, request->id, request->lease_token);
    if (lease && request->wait_until_ended && !lease->end_reason)
        lease_await(call, lease, false);
    else if (lease)
        lease_answer(call, lease, false);
}
