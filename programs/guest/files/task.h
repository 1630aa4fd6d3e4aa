/* A file call's work. It runs on a worker with the command user's rights, so that no command waits for a
 * file. */
#pragma once

#include <obstack.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "programs/guest/guest.h"

#define FILE_REVISION WARMCELL__V1__FILE_REVISION__FILE_REVISION_FAITHFUL

struct task;
typedef void task_step(struct task *task);

struct task {
    uv_work_t work;
    struct guest *guest;
    struct rpc_call *call;
    const void *request;
    task_step *body;
    task_step *done; /* on the loop */
};

void task_queue(struct task *task);

/* A task that answers all at once, when its body has returned. */
struct query {
    struct task task;
    const struct roots *roots;
    atomic_bool cancelled;
    struct obstack memory;
    const void **responses;
    size_t count;
    struct error refusal;     /* with a code, the call fails */
    STAILQ_ENTRY(query) link; /* among the slow ones that wait */
};

/* It fails the call when that has too many `paths`. */
void query_start(struct rpc_call *call, const void *request, struct guest *guest, size_t paths,
                 task_step *body);
/* For one that may take long. Only two of these run at a time, so that workers are left for the rest. */
void query_start_slow(struct rpc_call *call, const void *request, struct guest *guest, task_step *body);
/* The body gives at least one response. All that they point to must be the query's own memory, or the
 * request's. */
void query_respond(struct query *query, const void *response);

/* These last as long as the query. */
NEVER_NULL void *query_allocate(struct query *query, size_t size);
NEVER_NULL void *query_message(struct query *query, const ProtobufCMessageDescriptor *type);
#define QUERY_NEW(query, Type, type) \
    ((PROTO(Type) *)query_message(query, &warmcell__v1__##type##__descriptor))
ProtobufCBinaryData query_bytes(struct query *query, const void *data, size_t size);
NEVER_NULL PROTO(FileError) * query_error(struct query *query, const struct error *err);

/* Describes `name` in `dir`, or why it cannot be. */
NEVER_NULL PROTO(FileInfo) * query_describe(struct query *query, int dir, const char *name, const char *path);
NEVER_NULL PROTO(FileInfo) *
    query_describe_error(struct query *query, const char *path, const struct error *err);

/* It borrows from `err`, and shortens its text so that a batch of errors fits one response. */
PROTO(FileError) file_error(struct error *err);
