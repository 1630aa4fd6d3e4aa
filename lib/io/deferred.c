#include "lib/io/deferred.h"

static TAILQ_HEAD(, deferred) queue = TAILQ_HEAD_INITIALIZER(queue);
static uv_check_t after_io;
static uv_idle_t after_timers; /* while it is active, the loop does not wait either */

void deferred_cancel(struct deferred *work)
{
    if (work->is_scheduled)
        TAILQ_REMOVE(&queue, work, link);
    work->is_scheduled = false;
}

void deferred_run(void)
{
    for (struct deferred *work = NULL; (work = TAILQ_FIRST(&queue));) {
        deferred_cancel(work);
        work->run(work);
    }
    uv_idle_stop(&after_timers);
}

static void checked(uv_check_t *handle)
{
    (void)handle;
    deferred_run();
}

static void idled(uv_idle_t *handle)
{
    (void)handle;
    deferred_run();
}

void deferred_open(uv_loop_t *loop)
{
    uv_idle_init(loop, &after_timers);
    uv_check_init(loop, &after_io);
    uv_check_start(&after_io, checked);
    uv_unref((uv_handle_t *)&after_io);
}

void deferred_schedule(struct deferred *work)
{
    if (work->is_scheduled)
        return;
    work->is_scheduled = true;
    TAILQ_INSERT_TAIL(&queue, work, link);
    uv_idle_start(&after_timers, idled);
}
