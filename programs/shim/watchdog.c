#include "programs/shim/watchdog.h"

#include "lib/base/clock.h"

enum {
    TICK_MS = 1000,
    PING_TICK = 2, /* the first tick may come just after the guest has spoken */
    STALLED_SECONDS = 3,
};

/* A guest that is only slow needs a moment to kill a command and say so. */
#define TIMEOUT_GRACE (2 * SECOND)

static void tick(uv_timer_t *timer)
{
    struct watchdog *self = timer->data;
    self->silent_ticks++;
    if (self->silent_ticks == PING_TICK)
        relay_ping(self->relay);
    if (self->silent_ticks >= PING_TICK + STALLED_SECONDS)
        relay_fail_overdue(self->relay, clock_now() - TIMEOUT_GRACE,
                           "the command's timeout has passed, and the sandbox does not answer");
    if (self->silent_ticks == PING_TICK + WATCHDOG_HUNG_SECONDS)
        self->hung(self->context);
}

void watchdog_init(struct watchdog *watchdog, uv_loop_t *loop)
{
    uv_timer_init(loop, &watchdog->tick);
    watchdog->tick.data = watchdog;
}

void watchdog_enable(struct watchdog *watchdog, bool enabled)
{
    if (!enabled)
        uv_timer_stop(&watchdog->tick);
    else if (!uv_is_active((uv_handle_t *)&watchdog->tick))
        uv_timer_start(&watchdog->tick, tick, TICK_MS, TICK_MS);
}

void watchdog_heard(struct watchdog *watchdog)
{
    watchdog->silent_ticks = 0;
}
