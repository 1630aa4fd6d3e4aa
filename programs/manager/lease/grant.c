/* A claim becomes a lease: it is stored, and only then answered. */
#include <stdio.h>

#include "programs/manager/internal.h"
#include "programs/manager/pool/network.h"

static int store(struct lease *lease, const struct managed_sandbox *sandbox, struct error *err)
{
    const struct manager *manager = lease->manager;
    struct claim_record granted = record_granted(lease);
    autofree char *allow = allow_format(&lease->rules);
    const struct stored_lease row = {.id = sandbox->id,
                                     .pool = lease->pool_name,
                                     .generation = sandbox->generation->number,
                                     .isolation = lease->isolation,
                                     .owner = lease->owner,
                                     .key_agent = lease->agent,
                                     .key_id = lease->key_id,
                                     .request_hash = lease->request_hash.text,
                                     .attempt = lease->claim.attempt,
                                     .token_hash = lease->token_hash.text,
                                     .allow = allow,
                                     .allow_applied = true,
                                     .arrived_at = manager_utc(manager, granted.arrived_at),
                                     .granted_at = lease->granted_at,
                                     .expires_at = lease->granted_at +
                                                   (lease->claim.unconfirmed ? 0 : lease->claim.ttl),
                                     .wait = granted.wait,
                                     .lead_time = granted.lead_time};
    return store_add_lease(manager->store, &row, err);
}

bool claim_commit(struct claim *claim)
{
    struct lease *lease = lease_of(claim);
    const struct managed_sandbox *sandbox = managed_sandbox(claim->sandbox);
    struct error err;
    if (access_check_again(sandbox->pool, lease, &err) < 0) {
        claim_refuse(claim, REFUSAL_DENIED, err.text);
        return false;
    }
    if (claim_check(lease, sandbox->generation, &err) < 0) {
        claim_refuse(claim, REFUSAL_NOT_PERMITTED, err.text);
        return false;
    }
    random_hex(lease->token, sizeof lease->token - 1);
    lease->token_hash = secret_hash(lease->token, strlen(lease->token));
    lease->granted_at = clock_utc();
    snprintf(lease->isolation, sizeof lease->isolation, "%s",
             assembly_isolation(&sandbox->generation->assembly));
    if (store(lease, sandbox, &err) == 0)
        return true;
    generation_problem(sandbox->generation, err.text);
    claim_refuse(claim, REFUSAL_STORE, err.text);
    return false;
}

void claim_granted(struct claim *claim)
{
    struct lease *lease = lease_of(claim);
    struct managed_sandbox *sandbox = managed_sandbox(claim->sandbox);
    const struct assembly *assembly = &sandbox->generation->assembly;
    snprintf(lease->id, sizeof lease->id, "%s", sandbox->id);
    lease->record = record_granted(lease);
    lease_begin(lease);
    histogram_add(&sandbox->pool->meters.claims, lease->record.granted_at - lease->record.arrived_at);
    histogram_add(&sandbox->pool->meters.waits, lease->record.wait);
    audit_claim(lease, assembly->config);

    automessage PROTO(InitializeTLSResponse) *fuse = TAKE(sandbox->fuse);
    struct lease_message described;
    PROTO(ClaimResponse) response = PROTO_INIT(CLAIM_RESPONSE);
    response.lease = lease_describe(lease, &described);
    response.lease_token = lease->token;
    autofree char *forwarded = lease->public_host && assembly->attachment == WARMCELL_ATTACHMENT_VETH
                                   ? xformat("%s:%u", lease->public_host, sandbox->network->view.public_port)
                                   : NULL;
    response.endpoint = forwarded ? forwarded : sandbox->data_endpoint;
    response.sandbox_certificate = fuse->sandbox_certificate;
    response.ttl_us = claim->ttl;
    response.disk_bytes = (int64_t)assembly->settings.disk;
    lease->client_certificate = NULL;
    rpc_call_reply(TAKE(lease->call), &response);
    explicit_bzero(lease->token, sizeof lease->token);
}
