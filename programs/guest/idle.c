#include "programs/guest/idle.h"

#include "lib/base/files.h"
#include "programs/guest/guest.h"

enum {
    QUIET_MS = 200, /* calls come in bursts, and the next spare shell has to start */
    FIRST_NAP_MS = 250,
    LAST_NAP_MS = 128000, /* TCP waits no longer between two tries */
};

/* Whether the sandbox's kernel has sent or received a TCP segment since the last look. */
static bool tcp_has_moved(struct idle *self)
{
    autofree char *text = read_file("/proc/net/snmp", 1 << 16, NULL);
    const char *names = text ? strstr(text, "\nTcp:") : NULL;
    const char *line = names ? strstr(names + 1, "\nTcp:") : NULL;
    autofree char *before = self->tcp_counts;
    self->tcp_counts = line ? xstrndup(line + 1, strcspn(line + 1, "\n")) : xstrdup("");
    return before && strcmp(before, self->tcp_counts) != 0;
}

/* The kernel may still hold what a process wrote to a connection before it exited, and nothing shows whether
 * it does. So after TCP traffic the sandbox asks to be woken, ever more seldom, until TCP would have tried
 * again. */
static void report(uv_timer_t *timer)
{
    struct idle *self = timer->data;
    if (tcp_has_moved(self)) {
        self->nap_ms = FIRST_NAP_MS;
        uv_timer_start(timer, report, QUIET_MS, 0);
        return;
    }
    const struct idle_report report_frame = {self->last_stream, self->nap_ms};
    channel_tell(&self->guest->channel, FRAME_IDLE, &report_frame, sizeof report_frame);
    if (self->nap_ms)
        uv_timer_start(timer, report, self->nap_ms + QUIET_MS, 0);
    self->nap_ms = self->nap_ms < LAST_NAP_MS ? 2 * self->nap_ms : 0;
}

static void before_waiting(uv_prepare_t *handle)
{
    struct idle *self = handle->data;
    const struct guest *guest = self->guest;
    bool is_idle = !guest->channel.open && !guest->running && !guest->keepers.lingering &&
                   !guest->loop.active_reqs.count;
    if (!is_idle)
        uv_timer_stop(&self->timer);
    else if (!self->is_idle || self->last_stream != guest->channel.last_stream)
        uv_timer_start(&self->timer, report, QUIET_MS, 0);
    self->is_idle = is_idle;
    self->last_stream = guest->channel.last_stream;
}

void idle_watch(struct idle *idle, struct guest *guest)
{
    idle->guest = guest;
    uv_timer_init(&guest->loop, &idle->timer);
    uv_prepare_init(&guest->loop, &idle->before_waiting);
    idle->timer.data = idle->before_waiting.data = idle;
    uv_prepare_start(&idle->before_waiting, before_waiting);
    tcp_has_moved(idle);
}
