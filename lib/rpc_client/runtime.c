/* libgrpc's process-wide state, and the settings of every connection. */
#include <assert.h>
#include <grpc/support/log.h>

#include "lib/base/clock.h"
#include "lib/rpc_client/internal.h"
#include "lib/rpc_client/lock_debugging.h"

static void discard_log(gpr_log_func_args *entry)
{
    (void)entry;
}

static void start(void)
{
    rpc_stop_lock_debugging();
    /* It would log each failed handshake. Callers get the errors. */
    if (!getenv("GRPC_VERBOSITY"))
        gpr_set_log_function(discard_log);
    grpc_init();
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

void rpc_start_library(void)
{
    pthread_once(&once, start);
}

void rpc_borrow_library(void)
{
    pthread_once(&once, grpc_init);
}

gpr_timespec rpc_deadline(int64_t timeout)
{
    if (timeout == NEVER)
        return gpr_inf_future(GPR_CLOCK_MONOTONIC);
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(timeout, GPR_TIMESPAN));
}

static grpc_arg *add(struct rpc_arguments *arguments, const char *key, grpc_arg_type type)
{
    assert(arguments->count < ARRAY_SIZE(arguments->items));
    grpc_arg *argument = &arguments->items[arguments->count++];
    *argument = (grpc_arg){.type = type, .key = (char *)key};
    return argument;
}

void rpc_add_integer(struct rpc_arguments *arguments, const char *key, int value)
{
    add(arguments, key, GRPC_ARG_INTEGER)->value.integer = value;
}

void rpc_add_string(struct rpc_arguments *arguments, const char *key, const char *value)
{
    add(arguments, key, GRPC_ARG_STRING)->value.string = (char *)value;
}

struct rpc_arguments rpc_base_arguments(int largest_message)
{
    struct rpc_arguments arguments = {0};
    rpc_add_integer(&arguments, GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, largest_message);
    /* A fixed window bounds what a slow reader holds, and needs no probing pings. */
    rpc_add_integer(&arguments, GRPC_ARG_HTTP2_BDP_PROBE, 0);
    rpc_add_integer(&arguments, GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 << 20);
    /* libgrpc inflates a message whole before it checks the size, so a peer must not be able to compress. */
    rpc_add_integer(&arguments, GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
    rpc_add_integer(&arguments, GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    rpc_add_integer(&arguments, GRPC_ARG_ENABLE_CHANNELZ, 0);
    return arguments;
}
