/* The control API as the wire has it, for the CLI. It is not part of the library's public interface. */
#pragma once

#include "lib/base/clock.h"
#include "lib/rpc/methods.h"
#include "sdk/c/warmcell.h"

/* One call of the Manager service. The caller frees the response; NULL on failure. */
void *control_call(warmcell_manager *manager, const struct rpc_method *method, const void *request,
                   int64_t timeout, struct warmcell_error *error);

/* The address that warmcell_manager_open() would use, or NULL with WARMCELL_ERROR_NO_MANAGER. It does not
 * start gRPC, so the caller may still fork. */
char *control_locate(const char *address, struct warmcell_error *error);
/* A private manager never comes back, so a claim does not wait for that. */
void control_mark_private(warmcell_manager *manager);
/* Whether the user named a manager, by `address` or in the environment. */
bool control_is_named(const char *address);

const char *control_lease_token(const warmcell_sandbox *sandbox);
const char *control_manager_address(const warmcell_sandbox *sandbox);
const char *control_tls_dir(const warmcell_sandbox *sandbox); /* may be NULL */
/* What the sandbox was refused. The caller frees it; NULL on failure. */
PROTO(DeniedResponse) * control_denied(warmcell_sandbox *sandbox, struct warmcell_error *error);

#define CONTROL_TIMEOUT (15 * SECOND)
#define RELEASE_TIMEOUT (60 * SECOND)
