/* What the files of lib/rpc_client/ share. Nothing outside this folder sees a gRPC type. */
#pragma once

#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include "lib/base/mailbox.h"
#include "lib/rpc/methods.h"
#include "lib/rpc_client/client.h"
#include "lib/rpc_client/loop.h"

/* runtime.c */
void rpc_start_library(void);
/* In its place, and before it: gives libgrpc no pointer into our code. */
void rpc_borrow_library(void);
gpr_timespec rpc_deadline(int64_t timeout);

struct rpc_arguments {
    grpc_arg items[24];
    size_t count;
};

/* Those that every connection uses. */
struct rpc_arguments rpc_base_arguments(int largest_message);
void rpc_add_integer(struct rpc_arguments *arguments, const char *key, int value);
void rpc_add_string(struct rpc_arguments *arguments, const char *key, const char *value);

/* codec.c */
grpc_byte_buffer *rpc_pack(const void *message, bool sensitive);
/* Takes the buffer. NULL when it is NULL or malformed. */
void *rpc_unpack(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type, bool sensitive);

/* loop.c */
struct rpc_loop {
    grpc_completion_queue *queue;
    struct mailbox mailbox;
    pthread_t poller;
    unsigned pending; /* tags */
};

/* The tag of an operation on a loop's queue. */
struct rpc_tag {
    struct letter letter;
    struct rpc_loop *loop;
    void (*done)(struct rpc_tag *tag, bool succeeded);
    bool succeeded;
};

void *rpc_tag_arm(struct rpc_tag *tag, struct rpc_loop *loop,
                  void (*done)(struct rpc_tag *tag, bool succeeded));
/* Aborts when gRPC refuses the batch, which only a mistake in this folder can cause. */
void rpc_start_batch(grpc_call *call, const grpc_op *ops, size_t count, void *tag);

/* client.c */
struct rpc_client {
    grpc_channel *grpc;
    int folder;           /* see unix_short_name() */
    grpc_metadata header; /* for every call */
    size_t header_count;
};

/* What the client's side of any call holds. All zero to begin with. */
struct rpc_exchange {
    grpc_call *call;
    const struct rpc_method *method;
    grpc_op send_headers;
    grpc_metadata own_headers[2];
    grpc_byte_buffer *request;
    grpc_byte_buffer *response;
    grpc_metadata_array headers;
    grpc_metadata_array trailers;
    grpc_status_code code;
    grpc_slice details;
};

void rpc_exchange_begin(struct rpc_exchange *exchange, struct rpc_client *client,
                        const struct rpc_method *method, grpc_completion_queue *queue, int64_t timeout);
/* Before anything is sent, and at most once. `name` outlives the call. */
void rpc_exchange_add_header(struct rpc_exchange *exchange, const char *name, int64_t value);
grpc_op rpc_exchange_status_op(struct rpc_exchange *exchange);
void rpc_exchange_status(const struct rpc_exchange *exchange, struct rpc_status *status);
void rpc_exchange_start_unary(struct rpc_exchange *exchange, const void *request, void *tag);
/* The response, or NULL with a status that is not RPC_OK. */
void *rpc_exchange_unary_result(struct rpc_exchange *exchange, struct rpc_status *status);
void rpc_exchange_clear(struct rpc_exchange *exchange);
