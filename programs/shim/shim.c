#include "programs/shim/shim.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/channel/beside.h"
#include "lib/io/deferred.h"
#include "programs/shim/fuse.h"
#include "programs/shim/memory.h"
#include "programs/shim/sleep.h"
#include "programs/shim/watchdog.h"

#define GUEST_SERVICE "/warmcell.v1.Guest/"

enum {
    GREETING_MS = 20000,
};

struct shim {
    const struct shim_setup *setup;
    uv_loop_t loop;
    struct relay *relay;
    struct fuse fuse;
    struct rpc_server *servers[2];
    struct sleep sleep;
    struct watchdog watchdog;
    struct memory_watch memory;
    uv_poll_t lifeline;
};

/* The sandbox ends with this process. With no `reason`, the guest has ended first and has said why. */
__attribute__((noreturn)) static void end(struct shim *self, const char *tag, const char *reason)
{
    autofree char *line = reason ? xformat("%s%s\n", tag, reason) : NULL;
    if (line)
        write_all(STDERR_FILENO, line, strlen(line));
    relay_close(self->relay, reason ? reason : "its guest has ended");
    _exit(1);
}

static void guest_hung(void *self, unsigned seconds)
{
    autofree char *reason = xformat("its guest did not answer for %u s", seconds);
    end(self, BESIDE_HUNG_TAG, reason);
}

static void guest_ended(void *self, const char *fault)
{
    autofree char *reason = fault ? xformat("its guest %s", fault) : NULL;
    end(self, "", reason);
}

static void guest_greeted(void *context)
{
    (void)context;
    if (write_all(STDOUT_FILENO, "ready\n", 6) < 0) /* nobody is left to claim it */
        _exit(1);
    close(STDOUT_FILENO);
}

static void guest_called(void *context)
{
    struct shim *self = context;
    sleep_wake(&self->sleep);
    watchdog_enable(&self->watchdog, true);
    memory_watch_enable(&self->memory, true);
}

static void guest_idle(void *context, uint64_t wake_ms)
{
    struct shim *self = context;
    sleep_guest_is_idle(&self->sleep, wake_ms);
    watchdog_enable(&self->watchdog, false);
    memory_watch_enable(&self->memory, false);
    malloc_trim(0);
}

static void guest_heard(void *self)
{
    watchdog_heard(&((struct shim *)self)->watchdog);
}

static void guest_freed_memory(void *self)
{
    memory_watch_freed(&((struct shim *)self)->memory);
}

static void guest_congested(void *context, bool is_congested)
{
    struct shim *self = context;
    for (size_t i = 0; i < ARRAY_SIZE(self->servers); i++)
        rpc_server_pause(self->servers[i], is_congested);
}

static void fuse_blown(void *context)
{
    struct shim *self = context;
    sleep_allow(&self->sleep, self->setup->sleeps);
}

/* Any method of that service, so that a guest's methods need no change here. */
static void client_called(void *context, struct call_stream *stream, const char *path)
{
    if (text_after(path, GUEST_SERVICE))
        relay_call(((struct shim *)context)->relay, stream, path);
    else
        stream->ops->finish(stream, RPC_UNIMPLEMENTED, NULL,
                            "a sandbox serves its client only the service Guest");
}

static void lifeline_closed(uv_poll_t *poll, int status, int events)
{
    (void)poll, (void)status, (void)events;
    _exit(0);
}

static int watch_guest(struct shim *self, struct error *err)
{
    static const struct relay_events events = {guest_greeted,      guest_called,    guest_heard, guest_idle,
                                               guest_freed_memory, guest_congested, guest_ended};
    const struct shim_setup *setup = self->setup;
    self->relay = relay_open(&self->loop, setup->channel, &events, self);
    if (!self->relay)
        return error_set(err, ENOTSOCK, "it has no channel to a guest");
    sleep_init(&self->sleep, &self->loop, setup->signaller);
    sleep_allow(&self->sleep, setup->sleeps_unclaimed);
    self->watchdog = (struct watchdog){.relay = self->relay, .hung = guest_hung, .context = self};
    watchdog_init(&self->watchdog, &self->loop);
    self->memory = (struct memory_watch){.alarm = setup->alarm,
                                         .threshold = setup->memory_threshold,
                                         .setting = setup->memory_setting,
                                         .relay = self->relay};
    return memory_watch_init(&self->memory, &self->loop, err);
}

static int serve(struct shim *self, struct error *err)
{
    const struct shim_setup *setup = self->setup;
    self->fuse =
        (struct fuse){.sandbox_id = setup->id, .relay = self->relay, .blown = fuse_blown, .context = self};
    int result = fuse_arm(&self->fuse, &self->loop, setup->bootstrap, setup->secret, err);
    if (setup->secret)
        secret_wipe(setup->secret);
    if (result < 0)
        return result;

    const struct rpc_server_setup server = {.loop = &self->loop,
                                            .tls = self->fuse.client_tls,
                                            .greeting_ms = GREETING_MS,
                                            .take = client_called,
                                            .context = self};
    for (size_t i = 0; i < ARRAY_SIZE(self->servers); i++)
        if (setup->listeners[i] >= 0)
            self->servers[i] = rpc_server_start(&server, setup->listeners[i]);
    if (setup->lifeline && (uv_poll_init(&self->loop, &self->lifeline, STDIN_FILENO) < 0 ||
                            uv_poll_start(&self->lifeline, UV_READABLE, lifeline_closed) < 0))
        return error_set(err, EBADF, "its stdin cannot be a lifeline");
    return 0;
}

static void tune_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Buffers stay in the heap and are used again, until the guest is idle. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

int shim_run(const struct shim_setup *setup, struct error *err)
{
    static struct shim self;
    self.setup = setup;
    tune_process();
    if (confine_early(err) < 0)
        return error_result(err);
    if (uv_loop_init(&self.loop) < 0)
        return error_set(err, ENOMEM, "cannot make an event loop");
    deferred_open(&self.loop);
    if (watch_guest(&self, err) < 0 || serve(&self, err) < 0 || confine_shim(setup->place, err) < 0)
        return error_result(err);
    uv_run(&self.loop, UV_RUN_DEFAULT);
    return error_set(err, EIO, "the event loop stopped");
}
