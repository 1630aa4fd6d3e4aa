#include <sys/epoll.h>

#include "programs/dns-gate/gate.h"

static int poller = -1;
static LIST_HEAD(, source) timed;

int events_open(struct error *err)
{
    poller = epoll_create1(EPOLL_CLOEXEC);
    return poller < 0 ? error_errno(err, "cannot make an epoll descriptor") : 0;
}

void source_await(struct source *source, uint32_t events)
{
    int operation = !events ? EPOLL_CTL_DEL : source->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (events != source->events &&
        epoll_ctl(poller, operation, source->fd, &(struct epoll_event){events, {.ptr = source}}) < 0)
        abort();
    source->events = events;
}

void source_time(struct source *source, int64_t deadline)
{
    if (source->deadline)
        LIST_REMOVE(source, timed);
    source->deadline = deadline;
    if (deadline)
        LIST_INSERT_HEAD(&timed, source, timed);
}

void source_close(struct source *source)
{
    source_await(source, 0);
    source_time(source, 0);
    close_at(&source->fd);
}

/* One thing at a time, so that a callback may free any source. */
void events_run(void)
{
    for (;;) {
        struct source *first = NULL;
        struct source *source = NULL;
        LIST_FOREACH (source, &timed, timed)
            if (!first || source->deadline < first->deadline)
                first = source;

        struct epoll_event event;
        int wait = first ? (int)clock_ms_until(first->deadline) : -1;
        if (wait == 0) {
            source_time(first, 0);
            first->expired(first);
        } else if (epoll_wait(poller, &event, 1, wait) == 1) {
            source = event.data.ptr;
            source->ready(source);
        }
    }
}
