#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/text.h"
#include "sdk/c/internal.h"

/* The client often sees its connection break a little before the manager has learnt why. */
#define REASON_TIMEOUT (2 * SECOND)

void client_error(struct warmcell_error *error, int code, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    autofree char *text = xvformat(format, arguments); /* an argument may be error->message */
    va_end(arguments);

    *error = (struct warmcell_error){.code = code};
    snprintf(error->message, sizeof error->message, "%s", text);
    text_make_printable(error->message);
}

void client_set_reason(struct warmcell_error *error, const char *reason)
{
    static_assert(sizeof error->reserved >= RPC_REASON_SIZE, "it holds the reason");
    if (error && rpc_is_reason(reason))
        snprintf((char *)error->reserved, sizeof error->reserved, "%s", reason);
}

const char *warmcell_error_reason(const struct warmcell_error *error)
{
    static const char *const plain[] = {[WARMCELL_ERROR_INVALID] = "invalid",
                                        [WARMCELL_ERROR_NO_MANAGER] = "no-manager",
                                        [WARMCELL_ERROR_NOT_FOUND] = "not-found",
                                        [WARMCELL_ERROR_EXISTS] = "exists",
                                        [WARMCELL_ERROR_DENIED] = "denied",
                                        [WARMCELL_ERROR_TIMED_OUT] = "timed-out",
                                        [WARMCELL_ERROR_LIMIT] = "limit",
                                        [WARMCELL_ERROR_SANDBOX_GONE] = "sandbox-gone",
                                        [WARMCELL_ERROR_CANCELLED] = "cancelled",
                                        [WARMCELL_ERROR_FILE] = "file",
                                        [WARMCELL_ERROR_UNREACHABLE] = "unreachable"};
    const char *given = (const char *)error->reserved;
    if (*given)
        return given;
    return (size_t)error->code < ARRAY_SIZE(plain) && plain[error->code] ? plain[error->code] : "other";
}

static int client_code(enum rpc_code code)
{
    switch (code) {
    case RPC_INVALID_ARGUMENT:
    case RPC_FAILED_PRECONDITION:
        return WARMCELL_ERROR_INVALID;
    case RPC_NOT_FOUND:
        return WARMCELL_ERROR_NOT_FOUND;
    case RPC_ALREADY_EXISTS:
        return WARMCELL_ERROR_EXISTS;
    case RPC_PERMISSION_DENIED:
        return WARMCELL_ERROR_DENIED;
    case RPC_DEADLINE_EXCEEDED:
        return WARMCELL_ERROR_TIMED_OUT;
    case RPC_RESOURCE_EXHAUSTED:
        return WARMCELL_ERROR_LIMIT;
    case RPC_CANCELLED:
        return WARMCELL_ERROR_CANCELLED;
    case RPC_UNAVAILABLE:
        return WARMCELL_ERROR_NO_MANAGER;
    default:
        return WARMCELL_ERROR_OTHER;
    }
}

int client_refused(const struct rpc_status *status, struct warmcell_error *error)
{
    int code = client_fail(error, client_code(status->code), "%s", status->text);
    client_set_reason(error, status->reason);
    return code;
}

/* NULL when the manager does not say. */
static PROTO(GetLeaseResponse) *
    ask_for_lease(const warmcell_sandbox *sandbox, bool wait_until_ended, struct warmcell_error *error)
{
    PROTO(GetLeaseRequest) request = PROTO_INIT(GET_LEASE_REQUEST);
    request.id = sandbox->grant.id;
    request.lease_token = sandbox->grant.lease_token;
    request.wait_until_ended = wait_until_ended;
    automessage PROTO(GetLeaseResponse) *response =
        control_call(sandbox->manager, &RPC_GET_LEASE, &request, REASON_TIMEOUT, error);
    return response && response->lease ? TAKE(response) : NULL;
}

int client_guest_failure(warmcell_sandbox *sandbox, const struct rpc_status *status,
                         struct warmcell_error *error)
{
    const char *id = sandbox->grant.id;
    if (status->code != RPC_UNAVAILABLE)
        return client_refused(status, error);

    struct warmcell_error asking = {0};
    automessage PROTO(GetLeaseResponse) *response = ask_for_lease(sandbox, true, &asking);
    if (asking.code == WARMCELL_ERROR_TIMED_OUT)
        response = ask_for_lease(sandbox, false, &asking);
    rpc_client_hurry(sandbox->client);
    if (response && !response->lease->end_reason[0])
        return client_fail(error, WARMCELL_ERROR_UNREACHABLE,
                           "the connection to sandbox %s broke, but its lease is in force; try again: %s", id,
                           status->text);
    if (response) {
        client_error(error, WARMCELL_ERROR_SANDBOX_GONE, "sandbox %s has ended: %s", id,
                     response->lease->end_message);
        client_set_reason(error, response->lease->end_reason);
    } else {
        client_error(error, WARMCELL_ERROR_SANDBOX_GONE, "cannot reach sandbox %s, which may have ended: %s",
                     id, status->text);
        client_set_reason(error, asking.code == WARMCELL_ERROR_NOT_FOUND ? "sandbox-gone" : "unreachable");
    }
    return WARMCELL_ERROR_SANDBOX_GONE;
}

int client_copy_sized(void *ours, size_t our_size, const void *theirs, uint32_t known_flags,
                      struct warmcell_error *error)
{
    uint32_t size = 0;
    memcpy(&size, theirs, sizeof size);
    if (size < 2 * sizeof size)
        return client_fail(error, WARMCELL_ERROR_INVALID, "set the struct's `size` to its sizeof");
    uint32_t flags = 0;
    memcpy(&flags, (const char *)theirs + sizeof size, sizeof flags);
    if (flags & ~known_flags)
        return client_fail(error, WARMCELL_ERROR_INVALID, "the flags %#x do not apply to this call",
                           flags & ~known_flags);
    /* A field that we do not know may ask for something that must not be ignored. */
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return client_fail(error, WARMCELL_ERROR_INVALID,
                               "the struct uses a field of a later libwarmcell");
    memset(ours, 0, our_size);
    memcpy(ours, theirs, MIN(size, our_size));
    return 0;
}
