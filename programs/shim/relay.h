/* The shim's end of the channel; see lib/channel/frame.h. It passes calls to the guest and back without
 * reading them, and takes every byte from the guest as hostile. */
#pragma once

#include <uv.h>

#include "lib/channel/frame.h"
#include "lib/rpc/call_stream.h"

struct relay;

struct relay_events {
    /* The guest can run commands. */
    void (*greeted)(void *context);
    /* A call is on its way to the guest. */
    void (*called)(void *context);
    /* Bytes have come from the guest. */
    void (*heard)(void *context);
    /* The guest is idle, and has seen every call. `wake_ms` is from its struct idle_report. */
    void (*idle)(void *context, uint64_t wake_ms);
    void (*memory_freed)(void *context);
    /* Whether so much waits for the guest that no more should be read from clients. */
    void (*congested)(void *context, bool is_congested);
    /* The last. `fault` says how the guest broke the protocol, or is NULL when it has ended. */
    void (*ended)(void *context, const char *fault);
};

/* Takes `fd`. NULL when that is no socket. */
struct relay *relay_open(uv_loop_t *loop, int fd, const struct relay_events *events, void *context);
/* Fails the calls that are open. */
void relay_close(struct relay *relay, const char *text);

/* Takes the stream. */
void relay_call(struct relay *relay, struct call_stream *stream, const char *path);
void relay_ping(struct relay *relay);
void relay_ask_for_memory(struct relay *relay, uint64_t limit);
/* Fails each call whose command should have timed out before this monotonic time. */
void relay_fail_overdue(struct relay *relay, int64_t time, const char *text);
