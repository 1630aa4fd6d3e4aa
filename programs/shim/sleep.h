/* Stops an idle sandbox, for a runtime that uses CPU even then. What is written to the channel meanwhile
 * waits in the kernel, so a call that races with this is never lost. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct sleep {
    int signaller;
    bool is_allowed;
    bool is_idle;
    bool is_asleep;
    uint64_t wake_ms;
    uv_timer_t timer;
};

/* `signaller` may be -1 when it will never be allowed. */
void sleep_init(struct sleep *sleep, uv_loop_t *loop, int signaller);
void sleep_allow(struct sleep *sleep, bool allowed);
/* The guest has nothing to do; for `wake_ms`, unless that is 0. */
void sleep_guest_is_idle(struct sleep *sleep, uint64_t wake_ms);
/* The guest is needed. */
void sleep_wake(struct sleep *sleep);
