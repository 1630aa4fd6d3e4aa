#include <poll.h>

#include "lib/base/clock.h"
#include "lib/base/thread.h"
#include "lib/rpc_client/internal.h"

static void deliver(struct letter *letter)
{
    struct rpc_tag *tag = CONTAINER_OF(letter, struct rpc_tag, letter);
    tag->loop->pending--;
    tag->done(tag, tag->succeeded);
}

void *rpc_tag_arm(struct rpc_tag *tag, struct rpc_loop *loop,
                  void (*done)(struct rpc_tag *tag, bool succeeded))
{
    *tag = (struct rpc_tag){.letter.deliver = deliver, .loop = loop, .done = done};
    loop->pending++;
    return tag;
}

void rpc_start_batch(grpc_call *call, const grpc_op *ops, size_t count, void *tag)
{
    if (grpc_call_start_batch(call, ops, count, tag, NULL) != GRPC_CALL_OK)
        abort();
}

static void post(struct rpc_tag *tag, bool succeeded)
{
    tag->succeeded = succeeded;
    mailbox_post(&tag->loop->mailbox, &tag->letter);
}

/* libgrpc does its I/O on whichever thread waits on a queue. */
static void *wait_on_queue(void *argument)
{
    struct rpc_loop *loop = argument;
    for (;;) {
        grpc_event event = grpc_completion_queue_next(loop->queue, rpc_deadline(NEVER), NULL);
        if (event.type != GRPC_OP_COMPLETE)
            return NULL;
        post(event.tag, event.success);
    }
}

struct rpc_loop *rpc_loop_new(struct error *err)
{
    autofree struct rpc_loop *loop = xcalloc(1, sizeof *loop);
    if (mailbox_open(&loop->mailbox, err) < 0)
        return NULL;
    rpc_start_library();
    loop->queue = grpc_completion_queue_create_for_next(NULL);
    if (thread_start(&loop->poller, wait_on_queue, loop, err) == 0)
        return TAKE(loop);
    grpc_completion_queue_destroy(loop->queue);
    mailbox_close(&loop->mailbox);
    return NULL;
}

void rpc_loop_free(struct rpc_loop *loop)
{
    if (!loop)
        return;
    while (loop->pending) {
        poll(&(struct pollfd){.fd = rpc_loop_fd(loop), .events = POLLIN}, 1, -1);
        rpc_loop_dispatch(loop);
    }
    grpc_completion_queue_shutdown(loop->queue);
    pthread_join(loop->poller, NULL);
    grpc_completion_queue_destroy(loop->queue);
    mailbox_close(&loop->mailbox);
    free(loop);
}

int rpc_loop_fd(const struct rpc_loop *loop)
{
    return loop->mailbox.fd;
}

void rpc_loop_dispatch(struct rpc_loop *loop)
{
    mailbox_deliver(&loop->mailbox);
}
