#include "plugins/allocators/kata/containerd.h"

#include "lib/base/clock.h"

/* Creating a task boots a virtual machine. */
#define CALL_TIMEOUT MINUTE
#define SERVICES "/containerd.services."

enum {
    LARGEST_RESPONSE = 16 << 20 /* containerd's own limit */
};

#define METHOD(path, request, response) \
    { \
        SERVICES path, &ctd__##request##__descriptor, &ctd__##response##__descriptor, false \
    }

const struct rpc_method CONTAINER_CREATE = METHOD("containers.v1.Containers/Create", one_container, empty);
const struct rpc_method CONTAINER_GET = METHOD("containers.v1.Containers/Get", name, one_container);
const struct rpc_method CONTAINER_LIST =
    METHOD("containers.v1.Containers/ListStream", filters, one_container);
const struct rpc_method CONTAINER_DELETE = METHOD("containers.v1.Containers/Delete", name, empty);
const struct rpc_method TASK_CREATE = METHOD("tasks.v1.Tasks/Create", create_task, empty);
const struct rpc_method TASK_START = METHOD("tasks.v1.Tasks/Start", name, empty);
const struct rpc_method TASK_GET = METHOD("tasks.v1.Tasks/Get", name, one_process);
const struct rpc_method TASK_KILL = METHOD("tasks.v1.Tasks/Kill", kill, empty);
const struct rpc_method TASK_WAIT = METHOD("tasks.v1.Tasks/Wait", name, empty);
const struct rpc_method TASK_DELETE = METHOD("tasks.v1.Tasks/Delete", name, empty);
const struct rpc_method SNAPSHOT_PREPARE = METHOD("snapshots.v1.Snapshots/Prepare", snapshot, mounts);
const struct rpc_method SNAPSHOT_REMOVE = METHOD("snapshots.v1.Snapshots/Remove", snapshot, empty);
const struct rpc_method IMAGE_GET = METHOD("images.v1.Images/Get", name, one_image);
const struct rpc_method CONTENT_READ = METHOD("content.v1.Content/Read", name, chunk);
const struct rpc_method EVENTS_SUBSCRIBE = METHOD("events.v1.Events/Subscribe", filters, envelope);

struct rpc_client *containerd_connect(const char *socket, const char *namespace)
{
    return rpc_client_daemon(socket, "containerd-namespace", namespace, LARGEST_RESPONSE);
}

static int outcome(const struct rpc_method *method, const struct rpc_status *status, struct error *err)
{
    if (status->code == RPC_OK)
        return 0;
    return error_set(err, status->code == RPC_NOT_FOUND ? ENOENT : EIO, "containerd: %s: %s",
                     strrchr(method->path, '.') + 1, status->text);
}

void *containerd_ask(struct rpc_client *client, const struct rpc_method *method, const void *request,
                     struct error *err)
{
    struct rpc_status status;
    void *response = rpc_unary(client, method, request, CALL_TIMEOUT, &status);
    outcome(method, &status, err);
    return response;
}

int containerd_do(struct rpc_client *client, const struct rpc_method *method, const void *request,
                  struct error *err)
{
    automessage void *response = containerd_ask(client, method, request, err);
    return response ? 0 : error_result(err);
}

int containerd_read(struct rpc_client *client, const struct rpc_method *method, const void *request,
                    int (*take)(void *context, const void *response, struct error *err), void *context,
                    struct error *err)
{
    struct rpc_stream *stream = rpc_stream_open(client, method, CALL_TIMEOUT);
    rpc_stream_send(stream, request, true);
    int result = 0;
    for (void *response = NULL; result == 0 && (response = rpc_stream_receive(stream));) {
        result = take(context, response, err);
        rpc_message_free(response);
    }
    if (result == 0) {
        struct rpc_status status;
        rpc_stream_status(stream, &status);
        result = outcome(method, &status, err);
    }
    rpc_stream_free(stream);
    return result;
}
