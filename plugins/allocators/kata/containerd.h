/* Calls to containerd. They block, so they are for background threads. */
#pragma once

#include "lib/base/error.h"
#include "lib/rpc_client/stream.h"
#include "plugins/allocators/kata/containerd.pb-c.h"

#define CTD(name) Ctd__##name
#define CTD_INIT(NAME) CTD__##NAME##__INIT

extern const struct rpc_method CONTAINER_CREATE, CONTAINER_GET, CONTAINER_LIST, CONTAINER_DELETE;
extern const struct rpc_method TASK_CREATE, TASK_START, TASK_GET, TASK_KILL, TASK_WAIT, TASK_DELETE;
extern const struct rpc_method SNAPSHOT_PREPARE, SNAPSHOT_REMOVE, IMAGE_GET, CONTENT_READ, EVENTS_SUBSCRIBE;

NEVER_NULL struct rpc_client *containerd_connect(const char *socket, const char *namespace);

/* The response, or NULL. The error's code is ENOENT when containerd has no such thing. */
void *containerd_ask(struct rpc_client *client, const struct rpc_method *method, const void *request,
                     struct error *err);
/* For a call whose response says nothing. */
int containerd_do(struct rpc_client *client, const struct rpc_method *method, const void *request,
                  struct error *err);
/* For a call with a stream of responses: each is put to `take`, until that fails. */
int containerd_read(struct rpc_client *client, const struct rpc_method *method, const void *request,
                    int (*take)(void *context, const void *response, struct error *err), void *context,
                    struct error *err);

/* A request that borrows the text. */
static inline CTD(Name) containerd_name(const char *text)
{
    CTD(Name) request = CTD_INIT(NAME);
    request.name = (char *)text;
    return request;
}
