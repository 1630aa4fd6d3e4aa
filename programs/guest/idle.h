/* Tells the shim when nothing could notice that the sandbox is stopped. */
#pragma once

#include <uv.h>

#include "programs/guest/channel.h"

struct guest;

struct idle {
    struct guest *guest;
    uv_prepare_t before_waiting;
    uv_timer_t timer;
    bool is_idle;
    uint64_t last_stream; /* when it last became so */
    char *tcp_counts;
    uint64_t nap_ms;
};

void idle_watch(struct idle *idle, struct guest *guest);
