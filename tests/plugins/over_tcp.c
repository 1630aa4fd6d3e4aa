/* An allocator that is reached over TCP. A test's script starts each guest, as
 *   SCRIPT ID PORT SECRET GUEST [ARGUMENT]...
 * with bootstrap on PORT of loopback, and data on PORT + 10000. create() finishes at once, before the guest
 * listens. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <warmcell/allocator.h>

enum {
    MOST = 64
};

struct child {
    const struct warmcell_host *host;
    char id[17];
    int pidfd;
    warmcell_handle watch;
};

struct allocator {
    const struct warmcell_host *host;
    struct child children[MOST];
    int count;
};

static int32_t tcp_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    struct allocator *allocator = *self = calloc(1, sizeof *allocator);
    if (!allocator)
        return -ENOMEM;
    allocator->host = host;
    return 0;
}

static int32_t tcp_describe(void *self, const struct warmcell_sandbox_settings *settings,
                            struct warmcell_allocator_info *info, struct warmcell_message *failure)
{
    (void)settings, (void)failure;
    const struct warmcell_host *host = ((struct allocator *)self)->host;
    info->isolation = WARMCELL_ISOLATION_SHARED_KERNEL;
    info->attachments = WARMCELL_ATTACHMENT_NONE;
    info->flags = WARMCELL_ALLOCATOR_TCP;
    info->start_timeout = host->option_integer(host, "start_timeout");
    return 0;
}

static void exited(void *argument, uint32_t events)
{
    (void)events;
    struct child *child = argument;
    child->host->cancel(child->host, child->watch);
    child->host->lost(child->host, child->id, WARMCELL_LOST_DIED, "the script ended");
}

static int32_t tcp_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec)
{
    struct allocator *allocator = self;
    const struct warmcell_host *host = allocator->host;
    if (allocator->count == MOST)
        return -ENOSPC;
    char port[8];
    char bootstrap[32];
    char data[32];
    snprintf(port, sizeof port, "%d", 2000 + allocator->count);
    snprintf(bootstrap, sizeof bootstrap, "127.0.0.1:%s", port);
    snprintf(data, sizeof data, "127.0.0.1:1%s", port);

    const char *argv[MOST] = {host->option_string(host, "script"), spec->id, port, spec->bootstrap_secret,
                              spec->settings->guest_path};
    for (size_t i = 0; spec->settings->guest_args[i] && i < MOST - 6; i++)
        argv[5 + i] = spec->settings->guest_args[i];
    struct warmcell_message failure;
    int pidfd = host->spawn(host, &(struct warmcell_spawn){sizeof(struct warmcell_spawn), .argv = argv}, NULL,
                            &failure);
    if (pidfd < 0)
        return pidfd;

    struct child *child = &allocator->children[allocator->count++];
    *child = (struct child){host, .pidfd = pidfd,
                            .watch = host->watch(host, pidfd, WARMCELL_READABLE, exited, child)};
    snprintf(child->id, sizeof child->id, "%s", spec->id);
    const struct warmcell_endpoints result = {.size = sizeof result, .bootstrap = bootstrap, .data = data};
    host->finished(host, op, 0, NULL, &result);
    return 0;
}

static int32_t tcp_destroy(void *self, warmcell_op op, const char *id)
{
    struct allocator *allocator = self;
    for (struct child *child = allocator->children; child < allocator->children + allocator->count; child++) {
        if (strcmp(child->id, id) != 0)
            continue;
        allocator->host->cancel(allocator->host, child->watch);
        pidfd_send_signal(child->pidfd, SIGKILL, NULL, 0);
        waitid(P_PIDFD, (id_t)child->pidfd, &(siginfo_t){0}, WEXITED);
        close(child->pidfd);
        child->id[0] = '\0';
    }
    allocator->host->finished(allocator->host, op, 0, NULL, NULL);
    return 0;
}

static const struct warmcell_option options[] = {
    {.name = "script", .type = WARMCELL_OPTION_STRING, .flags = WARMCELL_OPTION_REQUIRED},
    {.name = "start_timeout", .type = WARMCELL_OPTION_DURATION},
    {0},
};

static const struct warmcell_allocator calls = {
    .common = {.size = sizeof calls, .open = tcp_open, .close = free},
    .describe = tcp_describe,
    .create = tcp_create,
    .destroy = tcp_destroy,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "over-tcp",
    .version = "1",
    .calls = &calls.common,
    .options = options,
};
