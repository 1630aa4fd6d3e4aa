/* The methods of package warmcell.v1, and their messages. */
#pragma once

#include <stdbool.h>

#include "lib/rpc/status.h"
#include "warmcell/v1/bootstrap.pb-c.h"
#include "warmcell/v1/guest.pb-c.h"
#include "warmcell/v1/manager.pb-c.h"

#define PROTO(name) Warmcell__V1__##name
#define PROTO_INIT(NAME) WARMCELL__V1__##NAME##__INIT

struct rpc_method {
    const char *path;
    const ProtobufCMessageDescriptor *request;
    const ProtobufCMessageDescriptor *response;
    bool sensitive; /* no copy of its messages may stay in memory, not even in memory that is free */
};

extern const struct rpc_method RPC_CLAIM, RPC_RENEW, RPC_RELEASE, RPC_GET_LEASE, RPC_LIST, RPC_STATUS;
extern const struct rpc_method RPC_RELOAD, RPC_DRAIN;
extern const struct rpc_method RPC_ALLOW, RPC_DENIED;
extern const struct rpc_method RPC_PING, RPC_INITIALIZE_TLS, RPC_WATCH, RPC_PROBE;
extern const struct rpc_method RPC_EXEC, RPC_START, RPC_ATTACH, RPC_SEND_INPUT, RPC_SIGNAL, RPC_RESIZE,
    RPC_SET_ENVIRONMENT;
extern const struct rpc_method RPC_WRITE_FILES, RPC_WRITE_FILE, RPC_GET_READ_FILES_PLAN, RPC_READ_FILES,
    RPC_READ_FILE, RPC_STAT, RPC_REMOVE, RPC_RENAME, RPC_LIST_FILES, RPC_GREP;

/* A header that a client sends with a command that has a timeout, in microseconds; see guest.proto. */
#define RPC_COMMAND_TIMEOUT_HEADER "warmcell-timeout-us"

/* NULL when it is malformed. */
void *rpc_message_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size);
/* For memory from malloc() that held a message. Accepts NULL. */
void rpc_wipe_and_free(void *pointer);
/* Frees a message that was received. Accepts NULL. */
void rpc_message_free(void *message);
void rpc_message_free_at(void *address_of_pointer);
#define automessage __attribute__((cleanup(rpc_message_free_at)))

/* A `bytes` field that borrows a string. */
ProtobufCBinaryData rpc_bytes(const char *text);
/* A `repeated bytes` field that borrows the strings of a list, which may be NULL. The caller frees the array.
 */
ProtobufCBinaryData *rpc_bytes_list(const char *const *texts, size_t *count);
/* A copy of a `bytes` field as a string, or NULL when it holds a NUL. */
char *rpc_text(ProtobufCBinaryData bytes);
