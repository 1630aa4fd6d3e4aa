/* Learns which sandboxes have died: from containerd's events, and by asking when some may have been missed.
 */
#include <inttypes.h>

#include "lib/base/clock.h"
#include "plugins/allocators/kata/internal.h"

/* The event that memory ran out, and the guest's last words, may come just after its exit. */
#define STRAGGLERS (50 * MILLISECOND)
/* An exit this soon after that event is put down to it. */
#define CAUSE_WINDOW (5 * SECOND)
#define ROLL_CALL_DELAY SECOND

static void report_death(void *argument)
{
    struct sandbox *sandbox = argument;
    const struct warmcell_host *host = sandbox->allocator->site.host;
    if (!sandbox->running)
        return;
    sandbox->running = false;
    if (sandbox->short_of_memory_at && clock_now() - sandbox->short_of_memory_at < CAUSE_WINDOW) {
        host->lost(host, sandbox->container.id, WARMCELL_LOST_OUT_OF_MEMORY,
                   "it passed its memory limit; sandbox.memory sets that");
        return;
    }
    autofree char *words = container_last_words(&sandbox->container);
    autofree char *status =
        sandbox->exit_status < 0 ? NULL : xformat(" with status %" PRId64, sandbox->exit_status);
    autofree char *message =
        xformat("its container ended%s%s%s", status ? status : "", words[0] ? ": " : "", words);
    host->lost(host, sandbox->container.id, WARMCELL_LOST_DIED, message);
}

void watch_check(struct sandbox *sandbox)
{
    const struct warmcell_host *host = sandbox->allocator->site.host;
    if (sandbox->running && sandbox->has_exited && !sandbox->obituary)
        sandbox->obituary = host->timer(host, STRAGGLERS, report_death, sandbox);
}

static void note_exit(struct sandbox *sandbox, int64_t status)
{
    if (!sandbox || sandbox->has_exited)
        return;
    sandbox->has_exited = true;
    sandbox->exit_status = status;
    watch_check(sandbox);
}

struct roll_call {
    struct allocator *allocator;
    struct strv asked;
    struct strv dead;
    bool incomplete;
};

static void call_roll(void *allocator);

static void call_roll_later(struct allocator *allocator)
{
    const struct warmcell_host *host = allocator->site.host;
    host->cancel(host, allocator->roll_call);
    allocator->roll_call = host->timer(host, ROLL_CALL_DELAY, call_roll, allocator);
}

/* One by one, because containerd's list leaves out a task whose shim is only slow to answer. */
static void ask(void *argument)
{
    struct roll_call *call = argument;
    for (size_t i = 0; i < call->asked.count; i++) {
        struct error err;
        int alive = container_is_alive(&call->allocator->site, call->asked.items[i], &err);
        call->incomplete |= alive < 0;
        if (alive == 0)
            strv_add(&call->dead, call->asked.items[i]);
    }
}

static void answered(void *argument)
{
    autofree struct roll_call *call = argument;
    for (size_t i = 0; i < call->dead.count; i++)
        note_exit(sandbox_find(call->allocator, call->dead.items[i]), -1);
    if (call->incomplete)
        call_roll_later(call->allocator);
    strv_clear(&call->asked);
    strv_clear(&call->dead);
}

static void call_roll(void *argument)
{
    struct allocator *allocator = argument;
    struct roll_call *call = xcalloc(1, sizeof *call);
    call->allocator = allocator;
    const struct sandbox *sandbox = NULL;
    LIST_FOREACH (sandbox, &allocator->sandboxes, link) {
        if (sandbox->running)
            strv_add(&call->asked, sandbox->container.id);
    }
    if (call->asked.count && allocator->site.host->work(allocator->site.host, ask, answered, call) == 0)
        return;
    call->incomplete = call->asked.count;
    answered(call);
}

void watch_event(void *context, const struct event *event)
{
    struct allocator *allocator = context;
    struct sandbox *sandbox = sandbox_find(allocator, event->text);
    if (event->kind == EVENT_SUBSCRIBED) {
        call_roll(allocator);
        call_roll_later(allocator); /* containerd does not say when a subscription has taken effect */
    } else if (event->kind == EVENT_CUT_OFF) {
        autofree char *message = xformat("containerd has gone away, and sandboxes run on: %s", event->text);
        allocator->site.host->problem(allocator->site.host, message);
    } else if (event->kind == EVENT_EXIT) {
        note_exit(sandbox, event->exit_status);
    } else if (sandbox) { /* the kernel kills commands first, so the sandbox may live on */
        sandbox->short_of_memory_at = clock_now();
    }
}
