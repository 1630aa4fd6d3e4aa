/* Notices a guest that has stopped answering. It counts its own ticks and not the time, so that a machine
 * that was frozen or suspended as a whole costs no sandbox. */
#pragma once

#include <stdbool.h>

#include "programs/shim/relay.h"

enum {
    WATCHDOG_HUNG_SECONDS = 30,
};

struct watchdog {
    struct relay *relay;
    /* The guest has left a ping unanswered for WATCHDOG_HUNG_SECONDS. */
    void (*hung)(void *context);
    void *context;

    uv_timer_t tick;
    unsigned silent_ticks;
};

/* Once the first three members are set. */
void watchdog_init(struct watchdog *watchdog, uv_loop_t *loop);
/* It is off while the guest is idle, which may then be asleep. */
void watchdog_enable(struct watchdog *watchdog, bool enabled);
void watchdog_heard(struct watchdog *watchdog);
