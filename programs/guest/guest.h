/* The state of the guest's server. Only the loop's thread changes it. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "programs/guest/channel.h"
#include "programs/guest/commands/environment.h"
#include "programs/guest/commands/stdio.h"
#include "programs/guest/files/resolve.h"
#include "programs/guest/idle.h"
#include "programs/guest/memory.h"
#include "programs/guest/shell/shell.h"

struct guest {
    const struct settings *settings;
    uv_loop_t loop;
    struct channel channel;
    struct idle idle;
    struct memory_relief memory;
    struct roots roots;

    struct keepers keepers;
    struct environment environment;
    struct shell shell;
    struct pipe_stock pipes;
    int null; /* /dev/null */

    uint64_t last_sequence;
    unsigned running;
    void *processes; /* those that are running, by sequence */
    LIST_HEAD(, background) background;
};

/* Fails a call with the status that fits the error. */
static inline void guest_refuse(struct rpc_call *call, const struct error *err)
{
    enum rpc_code code = err->code == EINVAL    ? RPC_INVALID_ARGUMENT
                         : err->code == ENOTSUP ? RPC_UNIMPLEMENTED
                                                : RPC_RESOURCE_EXHAUSTED;
    rpc_call_fail(call, code, "%s", err->text);
}
