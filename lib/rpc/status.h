/* How a call ends: gRPC's code, a reason for programs, and a text for people. */
#pragma once

#include <stdint.h>

#include "lib/base/memory.h"

/* gRPC's own numbers. */
enum rpc_code {
    RPC_OK = 0,
    RPC_CANCELLED = 1,
    RPC_INVALID_ARGUMENT = 3,
    RPC_DEADLINE_EXCEEDED = 4,
    RPC_NOT_FOUND = 5,
    RPC_ALREADY_EXISTS = 6,
    RPC_PERMISSION_DENIED = 7,
    RPC_RESOURCE_EXHAUSTED = 8,
    RPC_FAILED_PRECONDITION = 9,
    RPC_ABORTED = 10,
    RPC_UNIMPLEMENTED = 12,
    RPC_INTERNAL = 13,
    RPC_UNAVAILABLE = 14,
};

enum {
    RPC_REASON_SIZE = 32, /* with its NUL */
};

struct rpc_status {
    enum rpc_code code;
    char text[1024];              /* printable, whatever the peer sent */
    char reason[RPC_REASON_SIZE]; /* empty when the peer gave none, as when the connection failed */
};

#define RPC_DETAILS_HEADER "grpc-status-details-bin"

/* The reason of a failure that has no more particular one. */
NEVER_NULL const char *rpc_plain_reason(enum rpc_code code);
/* Lower-case letters and hyphens, and short enough. */
bool rpc_is_reason(const char *text);

/* The value of RPC_DETAILS_HEADER; see status.proto. The caller frees it. */
NEVER_NULL uint8_t *rpc_details_pack(enum rpc_code code, const char *reason, const char *text, size_t *size);
/* Sets the status's reason, if these details hold one. */
void rpc_details_read(struct rpc_status *status, const uint8_t *data, size_t size);
