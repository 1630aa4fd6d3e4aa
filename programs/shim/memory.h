/* Has the guest end a command before the host's kernel would kill for memory. That kernel sees only gVisor's
 * own processes, and whichever it killed, the command would hang or the whole sandbox would end. */
#pragma once

#include "lib/cgroup/memory_alarm.h"
#include "programs/shim/relay.h"

struct memory_watch {
    struct memory_alarm alarm;
    uint64_t threshold; /* 0 when nothing is watched */
    uint64_t setting;   /* the pool's `memory` */
    struct relay *relay;

    uv_poll_t event;
    uv_timer_t timer;
    uint64_t trigger; /* at least the threshold */
    bool has_lifted_high;
    bool is_enabled;
    bool has_asked;
};

/* Once the first four members are set. */
int memory_watch_init(struct memory_watch *watch, uv_loop_t *loop, struct error *err);
/* It is off while the guest is idle, which then has nothing to end. */
void memory_watch_enable(struct memory_watch *watch, bool enabled);
/* The guest has answered. */
void memory_watch_freed(struct memory_watch *watch);
