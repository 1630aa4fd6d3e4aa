#include "programs/guest/files/task.h"

#include <fcntl.h>
#include <string.h>

#include "lib/base/files.h"
#include "lib/base/mtime.h"
#include "lib/base/packer.h"
#include "lib/base/text.h"
#include "programs/guest/boot/privileges.h"

static void task_work(uv_work_t *work)
{
    static _Thread_local bool acts_as_user;
    if (!acts_as_user && privileges_act_as_user() < 0)
        abort(); /* never with the guest's own rights */
    acts_as_user = true;
    struct task *task = (struct task *)work;
    task->body(task);
}

static void task_done(uv_work_t *work, int status)
{
    (void)status;
    struct task *task = (struct task *)work;
    task->done(task);
}

void task_queue(struct task *task)
{
    uv_queue_work(&task->guest->loop, &task->work, task_work, task_done);
}

static void answer(struct task *task)
{
    autofree struct query *query = (struct query *)task;
    if (query->cancelled) {
        rpc_call_fail(task->call, RPC_CANCELLED, "the caller left");
    } else if (query->refusal.code) {
        guest_refuse(task->call, &query->refusal);
    } else {
        for (size_t i = 0; i + 1 < query->count; i++)
            rpc_call_send(task->call, query->responses[i]);
        rpc_call_reply(task->call, query->responses[query->count - 1]);
    }
    obstack_free(&query->memory, NULL);
    free(query->responses);
}

static void cancel(void *query)
{
    ((struct query *)query)->cancelled = true;
}

static void *allocate_chunk(long size)
{
    return xmalloc((size_t)size);
}

static struct query *query_new(struct rpc_call *call, const void *request, struct guest *guest,
                               task_step *body)
{
    struct query *query = xcalloc(1, sizeof *query);
    query->task =
        (struct task){.guest = guest, .call = call, .request = request, .body = body, .done = answer};
    query->roots = &guest->roots;
    obstack_specify_allocation(&query->memory, 64 << 10, 0, allocate_chunk, free);
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = cancel}, query);
    return query;
}

void query_start(struct rpc_call *call, const void *request, struct guest *guest, size_t paths,
                 task_step *body)
{
    if (paths > BATCH_PATHS)
        rpc_call_fail(call, RPC_RESOURCE_EXHAUSTED, "a batch is limited to %d paths", BATCH_PATHS);
    else
        task_queue(&query_new(call, request, guest, body)->task);
}

static STAILQ_HEAD(, query) slow_waiting = STAILQ_HEAD_INITIALIZER(slow_waiting);
static int slow_running;

static void run_next_slow(void)
{
    struct query *query = STAILQ_FIRST(&slow_waiting);
    if (!query || slow_running == 2)
        return;
    STAILQ_REMOVE_HEAD(&slow_waiting, link);
    slow_running++;
    task_queue(&query->task);
}

static void answer_slow(struct task *task)
{
    answer(task);
    slow_running--;
    run_next_slow();
}

void query_start_slow(struct rpc_call *call, const void *request, struct guest *guest, task_step *body)
{
    struct query *query = query_new(call, request, guest, body);
    query->task.done = answer_slow;
    STAILQ_INSERT_TAIL(&slow_waiting, query, link);
    run_next_slow();
}

void query_respond(struct query *query, const void *response)
{
    query->responses = xrealloc(query->responses, query->count + 1, sizeof *query->responses);
    query->responses[query->count++] = response;
}

void *query_allocate(struct query *query, size_t size)
{
    return obstack_alloc(&query->memory, size);
}

void *query_message(struct query *query, const ProtobufCMessageDescriptor *type)
{
    void *message = query_allocate(query, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

ProtobufCBinaryData query_bytes(struct query *query, const void *data, size_t size)
{
    return (ProtobufCBinaryData){size, size ? memcpy(query_allocate(query, size), data, size) : NULL};
}

PROTO(FileError) file_error(struct error *err)
{
    PROTO(FileError) error = PROTO_INIT(FILE_ERROR);
    err->text[255] = '\0';
    text_make_printable(err->text);
    error.code = err->code;
    error.message = err->text;
    return error;
}

PROTO(FileError) * query_error(struct query *query, const struct error *err)
{
    struct error copy = *err;
    PROTO(FileError) *error = query_allocate(query, sizeof *error);
    *error = file_error(&copy);
    error->message = (char *)query_bytes(query, copy.text, strlen(copy.text) + 1).data;
    return error;
}

PROTO(FileInfo) * query_describe_error(struct query *query, const char *path, const struct error *err)
{
    PROTO(FileInfo) *info = QUERY_NEW(query, FileInfo, file_info);
    info->path = query_bytes(query, path, strlen(path));
    info->error = err ? query_error(query, err) : NULL;
    return info;
}

static PROTO(FileType) type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return WARMCELL__V1__FILE_TYPE__FILE_TYPE_FILE;
    if (S_ISDIR(mode))
        return WARMCELL__V1__FILE_TYPE__FILE_TYPE_DIRECTORY;
    return S_ISLNK(mode) ? WARMCELL__V1__FILE_TYPE__FILE_TYPE_SYMLINK
                         : WARMCELL__V1__FILE_TYPE__FILE_TYPE_OTHER;
}

PROTO(FileInfo) * query_describe(struct query *query, int dir, const char *name, const char *path)
{
    struct stat found;
    struct error err;
    autofree char *target = NULL;
    if (fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(found.st_mode) && !(target = read_link(dir, name)))) {
        error_plain(&err, errno);
        return query_describe_error(query, path, &err);
    }
    PROTO(FileInfo) *info = query_describe_error(query, path, NULL);
    info->type = type_of(found.st_mode);
    info->size = (uint64_t)found.st_size;
    info->mode = found.st_mode & ALLPERMS;
    info->mtime_ns = mtime_of(&found);
    if (S_ISREG(found.st_mode) && found.st_nlink > 1) {
        info->inode = QUERY_NEW(query, Inode, inode);
        info->inode->device = found.st_dev;
        info->inode->number = found.st_ino;
    }
    if (target)
        info->target = query_bytes(query, target, strlen(target));
    return info;
}
