/* A claim, and the lease that it becomes. */
#pragma once

#include "lib/base/random.h"
#include "lib/rpc/call.h"
#include "lib/rpc_server/server.h"
#include "programs/manager/outputs/record.h"
#include "programs/manager/pool/pool.h"

struct caller;

struct lease {
    struct claim claim;
    struct manager *manager;
    char *pool_name; /* it may outlast its pool */
    char *owner;
    char *agent; /* the key, or NULL */
    char *key_id;
    struct secret_hash request_hash;
    struct claim_record record;
    struct rules rules; /* without the pool's `always` */
    struct strv rule_texts;

    /* Until the reply. The client's certificate is in the call's request, and nowhere else. */
    struct rpc_call *call;
    const char *client_certificate;
    struct credentials credentials; /* without the certificate */
    int64_t wait;
    char *public_host;    /* for a client on another host, else NULL */
    uint64_t checked_for; /* the config_digest that was found to serve it */
    bool by_operator;
    char token[33];

    /* From then on. */
    char id[SANDBOX_ID_LENGTH + 1];
    char isolation[16];
    struct secret_hash token_hash;
    int64_t granted_at;
    bool rules_unsure; /* an earlier manager ended while it changed them */
    bool ended;        /* it is out of the store, so its sandbox may be destroyed */
    char *ended_by;
    const char *end_reason; /* NULL while it is in force */
    char *end_message;
    bool gone;
    LIST_HEAD(, waiter) waiters;
    struct change *changes; /* of its rules, in order; the first is with the policy */
    LIST_HEAD(, inquiry) inquiries;
    TAILQ_ENTRY(lease) link;
};

static inline struct lease *lease_of(struct claim *claim)
{
    return CONTAINER_OF(claim, struct lease, claim);
}

/* claims.c */
void serve_claim(struct rpc_call *call, const void *request, void *caller);
/* Whether this generation can serve a claim, which may have come before a reload. */
int claim_check(struct lease *lease, const struct generation *generation, struct error *err);
void claim_ended(struct claim *claim, enum outcome outcome);
/* Ends a claim that waits or is binding. */
void claim_refuse(struct claim *claim, enum refusal refusal, const char *message);

/* grant.c */
/* The last step of binding: it stores the lease. False when it has refused the claim instead. */
bool claim_commit(struct claim *claim);
void claim_granted(struct claim *claim);

/* leases.c */
/* It borrows from the lease. */
struct lease_message {
    PROTO(Lease) lease;
    PROTO(SandboxKey) key;
};

/* `agent` and `key_id` may be NULL. */
NEVER_NULL struct lease *lease_new(struct managed_pool *pool, const char *owner, const char *agent,
                                   const char *key_id, const char *request_hash);
PROTO(Lease) * lease_describe(const struct lease *lease, struct lease_message *message);
/* Once its sandbox is leased. */
void lease_begin(struct lease *lease);
/* What every lease gets after a time in which nobody could renew it. */
#define TIME_TO_RENEW (30 * SECOND)
/* No lease ends within this time from now. */
void leases_extend(struct manager *manager, int64_t time);
/* Gives the reason for an end that is about to be reported as OUTCOME_LOST. */
void lease_note_loss(struct lease *lease, uint32_t reason, const char *message);
void lease_end(struct lease *lease, enum outcome outcome);
void lease_sandbox_gone(struct lease *lease);
/* The manager exits, and the sandbox stays. It frees the lease. */
void lease_let_go(struct lease *lease);
void lease_free(struct lease *lease);
void leases_clear(struct manager *manager);
/* Answers a GetLease when the lease has ended, or a Release when its sandbox is gone. */
void lease_await(struct rpc_call *call, struct lease *lease, bool until_gone);
void lease_answer(struct rpc_call *call, const struct lease *lease, bool is_release);
/* Fails a call about a lease that has ended, with the reason, or that is being let go. */
void lease_refuse_ended(struct rpc_call *call, const struct lease *lease);

/* lease_calls.c */
/* 0 becomes the pool's lease. */
int lease_check_ttl(const struct managed_pool *pool, int64_t *ttl, struct error *err);
/* One that is in force, and whose policy can be asked. NULL after it has failed the call. */
struct lease *lease_find_guarded(struct rpc_call *call, const struct caller *caller, const char *id,
                                 const char *token);
void serve_renew(struct rpc_call *call, const void *request, void *caller);
void serve_release(struct rpc_call *call, const void *request, void *caller);
void serve_get_lease(struct rpc_call *call, const void *request, void *caller);

/* allow.c */
int allow_check(const struct generation *generation, const struct rules *rules, const struct rules *held,
                struct error *err);
/* Takes the rules. */
void allow_set(struct lease *lease, struct rules *rules);
/* As the store has them. */
NEVER_NULL char *allow_format(const struct rules *rules);
int allow_parse(struct rules *rules, const char *text, struct error *err);
/* Gives the policy the rules again, for a lease with `rules_unsure`. */
void allow_settle(struct lease *lease);
/* Fails the calls that wait, since the lease has ended. */
void allow_abandon(struct lease *lease);
void serve_allow(struct rpc_call *call, const void *request, void *caller);

/* denied.c */
void denied_abandon(struct lease *lease);
void serve_denied(struct rpc_call *call, const void *request, void *caller);
