#include "programs/shim/sleep.h"

#include "programs/shim/signaller.h"

enum {
    /* gVisor's threads spin for a while after work. Stopped meanwhile, they would spin on when they wake. */
    SETTLE_MS = 30,
};

static void set_asleep(struct sleep *self, bool asleep)
{
    if (asleep != self->is_asleep)
        signaller_set_stopped(self->signaller, asleep);
    self->is_asleep = asleep;
}

static void nap_ended(uv_timer_t *timer)
{
    sleep_wake(timer->data);
}

static void settled(uv_timer_t *timer)
{
    struct sleep *self = timer->data;
    set_asleep(self, true);
    if (self->wake_ms)
        uv_timer_start(timer, nap_ended, self->wake_ms, 0);
}

static void review(struct sleep *self)
{
    if (!self->is_allowed || !self->is_idle) {
        uv_timer_stop(&self->timer);
        set_asleep(self, false);
    } else if (!self->is_asleep) {
        uv_timer_start(&self->timer, settled, SETTLE_MS, 0);
    }
}

void sleep_init(struct sleep *sleep, uv_loop_t *loop, int signaller)
{
    *sleep = (struct sleep){.signaller = signaller};
    uv_timer_init(loop, &sleep->timer);
    sleep->timer.data = sleep;
}

void sleep_allow(struct sleep *sleep, bool allowed)
{
    sleep->is_allowed = allowed;
    review(sleep);
}

void sleep_guest_is_idle(struct sleep *sleep, uint64_t wake_ms)
{
    sleep->is_idle = true;
    sleep->wake_ms = wake_ms;
    review(sleep);
}

void sleep_wake(struct sleep *sleep)
{
    sleep->is_idle = false;
    review(sleep);
}
