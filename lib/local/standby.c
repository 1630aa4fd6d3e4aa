#include "lib/local/standby.h"

#include <signal.h>

#include "lib/base/clock.h"
#include "lib/plugin/child.h"

/* gVisor's threads spin for a while after work. Stopped meanwhile, they would spin on when a claim wakes
 * them. */
#define TIME_TO_SETTLE (50 * MILLISECOND)
/* Waking a sandbox adds 2 ms to its claim. So while claims come, the next in line is kept awake, from when
 * the last claim has had its turn. */
#define TIME_TO_ALERT (40 * MILLISECOND)
#define ALERT_TIME (10 * SECOND)

void standby_init(struct standby *standby, const struct warmcell_host *host)
{
    *standby = (struct standby){.host = host};
    TAILQ_INIT(&standby->queue);
}

void standby_clear(struct standby *standby)
{
    standby->host->cancel(standby->host, standby->timer);
}

/* A signal, not the cgroup freezer: it needs no root, and a stopped process can still be killed. */
static void set_paused(struct sleeper *sleeper, bool paused)
{
    if (sleeper->paused != paused)
        child_signal(sleeper->pidfd, paused ? SIGSTOP : SIGCONT);
    sleeper->paused = paused;
}

static void review(struct sleeper *sleeper)
{
    if (sleeper && !sleeper->settling)
        set_paused(sleeper, !sleeper->standby->is_alert || sleeper != TAILQ_FIRST(&sleeper->standby->queue));
}

static void settled(void *argument)
{
    struct sleeper *sleeper = argument;
    sleeper->settling = 0;
    review(sleeper);
}

static void change_alert(void *argument)
{
    struct standby *standby = argument;
    standby->is_alert = !standby->is_alert;
    standby->timer =
        standby->is_alert ? standby->host->timer(standby->host, ALERT_TIME, change_alert, standby) : 0;
    review(TAILQ_FIRST(&standby->queue));
}

void standby_add(struct standby *standby, struct sleeper *sleeper, int pidfd)
{
    *sleeper = (struct sleeper){.standby = standby, .pidfd = pidfd};
    sleeper->settling = standby->host->timer(standby->host, TIME_TO_SETTLE, settled, sleeper);
    TAILQ_INSERT_TAIL(&standby->queue, sleeper, link);
}

void standby_remove(struct sleeper *sleeper)
{
    struct standby *standby = TAKE(sleeper->standby);
    if (!standby)
        return;
    standby->host->cancel(standby->host, sleeper->settling);
    TAILQ_REMOVE(&standby->queue, sleeper, link);
}

void standby_take(struct sleeper *sleeper)
{
    struct standby *standby = sleeper->standby;
    if (!standby)
        return;
    set_paused(sleeper, false);
    standby_remove(sleeper);
    standby->is_alert = false;
    standby->host->cancel(standby->host, standby->timer);
    standby->timer = standby->host->timer(standby->host, TIME_TO_ALERT, change_alert, standby);
}
