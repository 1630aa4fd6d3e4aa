#include "programs/shim/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/units.h"

/* What a command frees comes back with a delay, and what files hold never does. So while the sandbox is above
 * its threshold, the next command is ended only after this much growth. */
#define GROWTH (16 * MIB)
/* The kernel reports a crossing once, and looks only now and then. After a dip that it has missed, it would
 * report nothing more, so the watch goes on until the usage is this far below the threshold. */
#define SURELY_BELOW (32 * MIB)
/* More than one core can fill in a millisecond. */
#define FASTEST_GROWTH (4 * MIB)

enum {
    SHORTEST_PAUSE_MS = 4,
    LONGEST_PAUSE_MS = 100,
};

static const char *read_again(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
    return text;
}

/* What the kernel cannot reclaim: processes' own pages, and tmpfs, which also holds all of gVisor's memory.
 */
static uint64_t held_bytes(const struct memory_alarm *alarm)
{
    static const char *const keys[] = {"\nrss ", "\nanon ", "\nshmem "}; /* v1 has the first, v2 the second */
    char text[8192] = "\n";
    read_again(alarm->stat, text + 1, sizeof text - 1);
    uint64_t sum = 0;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *line = strstr(text, keys[i]);
        sum += line ? strtoull(line + strlen(keys[i]), NULL, 10) : 0;
    }
    return sum;
}

static uint64_t used_bytes(const struct memory_alarm *alarm)
{
    char usage[32];
    return strtoull(read_again(alarm->usage, usage, sizeof usage), NULL, 10);
}

/* See struct memory_alarm. After a failed write, the next event or look tries again. */
static void lift_high(struct memory_watch *self, bool lifted)
{
    char value[32] = "max";
    if (lifted == self->has_lifted_high)
        return;
    if (!lifted)
        snprintf(value, sizeof value, "%" PRIu64, self->threshold + MEMORY_HIGH_MARGIN);
    if (write(self->alarm.high, value, strlen(value)) > 0)
        self->has_lifted_high = lifted;
}

/* The page cache can keep the usage above the threshold, and then no event comes when a command takes its
 * place. So for that time it looks by the clock. */
static void look(uv_timer_t *timer)
{
    struct memory_watch *self = timer->data;
    if (self->has_asked || !self->is_enabled)
        return;
    uint64_t used = used_bytes(&self->alarm);
    if (used < self->threshold) {
        lift_high(self, false);
        self->trigger = self->threshold;
    }
    if (used < self->threshold - MIN(SURELY_BELOW, self->threshold / 2)) {
        uv_timer_stop(timer);
        return;
    }
    uint64_t held = held_bytes(&self->alarm);
    self->trigger = MAX(self->threshold, MIN(self->trigger, held + GROWTH));
    self->has_asked = held >= self->trigger;
    if (self->has_asked)
        relay_ask_for_memory(self->relay, self->setting);
    else
        uv_timer_start(timer, look,
                       MIN(MAX((self->trigger - held) / FASTEST_GROWTH, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS),
                       0);
}

/* libuv stops a watch after POLLERR, which a cgroup's file sets beside its priority data. */
static void event_arrived(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct memory_watch *self = poll->data;
    char text[256];
    bool is_file = pread(self->alarm.event, text, sizeof text, 0) >= 0;
    if (is_file || errno == ESPIPE) { /* else the cgroup is being removed */
        if (!is_file)
            (void)!read(self->alarm.event, text, sizeof(uint64_t));
        uv_poll_start(poll, is_file ? UV_PRIORITIZED : UV_READABLE, event_arrived);
    }
    if (is_file && used_bytes(&self->alarm) >= self->threshold)
        lift_high(self, true);
    look(&self->timer);
}

int memory_watch_init(struct memory_watch *watch, uv_loop_t *loop, struct error *err)
{
    if (!watch->threshold)
        return 0;
    uv_timer_init(loop, &watch->timer);
    if (uv_poll_init(loop, &watch->event, watch->alarm.event) < 0)
        return error_set(err, EBADF, "cannot watch the sandbox's memory");
    watch->timer.data = watch->event.data = watch;
    watch->trigger = watch->threshold;
    event_arrived(&watch->event, 0, 0);
    return 0;
}

void memory_watch_enable(struct memory_watch *watch, bool enabled)
{
    bool begins = enabled && !watch->is_enabled;
    watch->is_enabled = enabled;
    if (begins && watch->threshold)
        uv_timer_start(&watch->timer, look, SHORTEST_PAUSE_MS, 0);
}

void memory_watch_freed(struct memory_watch *watch)
{
    if (!watch->has_asked)
        return;
    watch->has_asked = false;
    watch->trigger = held_bytes(&watch->alarm) + GROWTH;
    look(&watch->timer);
}
