#include "programs/shim/watchdog.h"

#include <sys/param.h>

#include "lib/base/clock.h"

enum {
    TICK_MS = 1000,
    PING_TICK = 2, /* the first tick may come just after the guest has spoken */
    STALLED_TICKS = 3,
    HUNG_TICKS = 30,
    STARVED_TICKS = 600, /* even a starved guest must answer by then */
    FORGIVEN_TICKS = 5,
};

#define LATE (50 * MILLISECOND)
/* A guest that is only slow needs a moment to kill a command and say so. */
#define TIMEOUT_GRACE (2 * SECOND)

static void tick(uv_timer_t *timer);

static void await_tick(struct watchdog *self)
{
    uv_update_time(self->tick.loop);
    self->tick_due = clock_now() + TICK_MS * MILLISECOND;
    uv_timer_start(&self->tick, tick, TICK_MS, 0);
}

static void tick(uv_timer_t *timer)
{
    struct watchdog *self = timer->data;
    int64_t now = clock_now();
    bool is_late = now > self->tick_due + LATE;
    await_tick(self);
    if (++self->silent_ticks == PING_TICK)
        relay_ping(self->relay);
    if (self->silent_ticks <= PING_TICK)
        return;

    if (is_late)
        self->blamed_ticks -= MIN(self->blamed_ticks, FORGIVEN_TICKS);
    else
        self->blamed_ticks++;
    if (self->blamed_ticks >= STALLED_TICKS)
        relay_fail_overdue(self->relay, now - TIMEOUT_GRACE,
                           "the command's timeout has passed, and the sandbox does not answer");
    if (self->blamed_ticks == HUNG_TICKS || self->silent_ticks == PING_TICK + STARVED_TICKS)
        self->hung(self->context, self->silent_ticks - PING_TICK);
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
        await_tick(watchdog);
}

void watchdog_heard(struct watchdog *watchdog)
{
    watchdog->silent_ticks = watchdog->blamed_ticks = 0;
}
