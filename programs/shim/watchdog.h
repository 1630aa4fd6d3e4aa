/* Notices a guest that has stopped answering, and tells it from one that only waits for a CPU. The shim
 * shares the sandbox's share of the CPU, so when the guest is starved, the shim's own ticks come late. Such a
 * tick counts for the guest. So does a machine that was frozen or suspended as a whole. */
#pragma once

#include <stdbool.h>

#include "programs/shim/relay.h"

struct watchdog {
    struct relay *relay;
    void (*hung)(void *context, unsigned seconds);
    void *context;

    uv_timer_t tick;
    int64_t tick_due;
    unsigned silent_ticks;
    unsigned blamed_ticks; /* those since the ping, less a few for each that came late */
};

/* Once the first three members are set. */
void watchdog_init(struct watchdog *watchdog, uv_loop_t *loop);
/* It is off while the guest is idle, which may then be asleep. */
void watchdog_enable(struct watchdog *watchdog, bool enabled);
void watchdog_heard(struct watchdog *watchdog);
