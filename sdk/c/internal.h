/* What the files of the library share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/rpc_client/stream.h"
#include "sdk/c/control.h"
#include "sdk/c/keys.h"

struct warmcell_manager {
    atomic_uint references;
    char *address;
    char *tls_dir;                     /* absolute; NULL for a unix socket, and when none is known */
    _Atomic(struct rpc_client *) idle; /* a connection that worked last time */
    struct keys *keys;
    atomic_bool may_restart; /* it has been there, so a claim waits for it to come back */
    bool is_private;
};

/* What a handle holds. */
struct grant {
    char *id;
    char *endpoint;
    char *isolation;
    char *sandbox_certificate;
    char *lease_token;
    struct identity identity;
    int64_t ttl;
    int64_t disk; /* 0 from a manager or a handle of 0.1.0 */
};

struct warmcell_sandbox {
    struct grant grant;
    warmcell_manager *manager;
    struct rpc_client *client;
    struct renewal *renewal; /* may be NULL */
};

/* errors.c. `error` may be NULL. */
PRINTF(3, 4) void client_error(struct warmcell_error *error, int code, const char *format, ...);
#define client_fail(error, code, ...) (client_error(error, code, __VA_ARGS__), (code))
/* After client_error(). One that is empty or malformed leaves the plain one of the code. */
void client_set_reason(struct warmcell_error *error, const char *reason);
/* For a call that the manager or the sandbox has failed. */
int client_refused(const struct rpc_status *status, struct warmcell_error *error);
/* For a call to a guest. When the sandbox is gone, it asks the manager why. */
int client_guest_failure(warmcell_sandbox *sandbox, const struct rpc_status *status,
                         struct warmcell_error *error);
/* Copies a caller's struct, which starts with its size and its flags, into ours. */
int client_copy_sized(void *ours, size_t our_size, const void *theirs, uint32_t known_flags,
                      struct warmcell_error *error);

/* manager.c */
/* `tls_dir` may be NULL, for WARMCELL_TLS_DIR. */
NEVER_NULL warmcell_manager *manager_new(const char *address, const char *tls_dir);
/* The HOST of HOST:PORT, or NULL for a unix socket. */
char *manager_host(const warmcell_manager *manager);
warmcell_manager *manager_share(warmcell_manager *manager);
/* A connection for one call, or NULL with a status. Give it back with the status of that call. */
struct rpc_client *manager_borrow(warmcell_manager *manager, struct rpc_status *status);
void manager_return(warmcell_manager *manager, struct rpc_client *client, const struct rpc_status *status);

/* sandbox.c */
void grant_clear(struct grant *grant);
/* A call to the sandbox's manager whose response does not matter. */
int sandbox_call(warmcell_sandbox *sandbox, const struct rpc_method *method, const void *request,
                 int64_t timeout, struct warmcell_error *error);
/* Takes what is in the grant, also when it fails. */
int sandbox_open(struct grant *grant, warmcell_manager *manager, uint32_t flags, bool just_claimed,
                 warmcell_sandbox **sandbox, struct warmcell_error *error);

/* renewal.c */
struct renewal *renewal_start(warmcell_sandbox *sandbox, bool just_claimed, struct error *err);
/* The lease was set to end `ttl` from now, perhaps before the next renewal. Both accept NULL. */
void renewal_expect_end(struct renewal *renewal, int64_t ttl);
void renewal_stop(struct renewal *renewal);
