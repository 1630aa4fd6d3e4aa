#include "lib/dns_gate/supervisor.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/plugin/child.h"

#define SHORTEST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)

enum {
    START_TIMEOUT_MS = 20000,
    QUEUE_BYTES = 16 << 20,
    MOST_AT_ONCE = 8, /* so that claims get their turn */
};

struct served {
    uint32_t link;
    bool has_ipv6;
    struct gate_sockets sockets;
    LIST_ENTRY(served) list;
};

struct supervisor {
    struct supervisor_setup setup;
    char *program;
    int child; /* a pidfd; both are -1 between two gates */
    int socket;
    warmcell_handle child_watch;
    warmcell_handle socket_watch;
    warmcell_handle timer;
    int64_t started_at;
    int64_t pause;
    LIST_HEAD(, served) served;
};

/* A gate that is of no use is killed, and its end brings the next. */
static void hang_up(struct supervisor *self)
{
    self->setup.host->cancel(self->setup.host, self->socket_watch);
    close_at(&self->socket);
    child_signal(self->child, SIGKILL);
}

static void tell(struct supervisor *self, const struct gate_message *message,
                 const struct gate_sockets *sockets)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof *sockets)];
    } control = {0};
    struct msghdr envelope = {.msg_iov = &(struct iovec){(void *)message, sizeof *message}, .msg_iovlen = 1};
    if (sockets) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof *sockets), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), sockets, sizeof *sockets);
        envelope.msg_control = &control;
        envelope.msg_controllen = sizeof control;
    }
    if (self->socket >= 0 && sendmsg(self->socket, &envelope, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        hang_up(self);
}

static void introduce(struct supervisor *self, const struct served *served)
{
    tell(self, &(struct gate_message){.type = GATE_ADD, .link = served->link, .has_ipv6 = served->has_ipv6},
         &served->sockets);
}

static void message_arrived(void *context, uint32_t events)
{
    (void)events;
    struct supervisor *self = context;
    for (int i = 0; i < MOST_AT_ONCE && self->socket >= 0; i++) {
        struct gate_message message;
        ssize_t length = recv(self->socket, &message, sizeof message, MSG_DONTWAIT);
        if (length < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (length != sizeof message)
            hang_up(self);
        else if (message.type == GATE_REQUEST)
            self->setup.judge(self->setup.context, &message);
    }
}

static void bury(struct supervisor *self)
{
    hang_up(self);
    self->setup.host->cancel(self->setup.host, self->child_watch);
    if (self->child >= 0)
        wait_readable(self->child, -1);
    child_reap(self->child);
    close_at(&self->child);
}

static void restart(void *context);

static void restart_later(struct supervisor *self, const char *why)
{
    const struct warmcell_host *host = self->setup.host;
    bury(self);
    bool lasted = clock_now() - self->started_at > LONGEST_PAUSE;
    self->pause = lasted ? SHORTEST_PAUSE : MIN(MAX(2 * self->pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    host->problem(host, why);
    self->timer = host->timer(host, self->pause, restart, self);
}

static void child_ended(void *context, uint32_t events)
{
    (void)events;
    restart_later(context, "the DNS gate died, and is being started again");
}

static int launch(struct supervisor *self, struct error *err)
{
    const struct warmcell_host *host = self->setup.host;
    self->started_at = clock_now();
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket pair");
    self->socket = pair[0];
    autoclose int theirs = pair[1];
    for (size_t i = 0; i < ARRAY_SIZE(pair); i++)
        setsockopt(pair[i], SOL_SOCKET, SO_SNDBUFFORCE, &(int){QUEUE_BYTES}, sizeof(int));

    autofree char *rate = xformat("%u", self->setup.rate);
    const char *const argv[] = {self->program, host->owner, rate, self->setup.resolver, NULL};
    const int32_t descriptors[] = {theirs, -1, STDERR_FILENO};
    self->child = child_start(
        host, (struct warmcell_spawn){.argv = argv, .descriptor_count = 3, .descriptors = descriptors}, err);
    if (self->child < 0)
        return error_wrap(err, "cannot start the DNS gate");
    self->child_watch = host->watch(host, self->child, WARMCELL_READABLE, child_ended, self);
    self->socket_watch = host->watch(host, self->socket, WARMCELL_READABLE, message_arrived, self);
    return self->child_watch && self->socket_watch ? 0 : error_set(err, EIO, "cannot watch the DNS gate");
}

static void restart(void *context)
{
    struct supervisor *self = context;
    struct error err;
    if (launch(self, &err) < 0) {
        restart_later(self, err.text);
        return;
    }
    const struct served *served = NULL;
    LIST_FOREACH (served, &self->served, list)
        introduce(self, served);
}

static int await_ready(const struct supervisor *self, struct error *err)
{
    struct gate_message message;
    if (wait_readable(self->socket, START_TIMEOUT_MS) &&
        recv(self->socket, &message, sizeof message, MSG_DONTWAIT) == sizeof message &&
        message.type == GATE_READY)
        return 0;
    return error_set(err, EIO, "the DNS gate did not start; its reason is on stderr");
}

struct supervisor *supervisor_start(const struct supervisor_setup *setup, struct error *err)
{
    struct supervisor *self = xmalloc(sizeof *self);
    *self =
        (struct supervisor){.setup = *setup, .program = xstrdup(setup->program), .child = -1, .socket = -1};
    if (launch(self, err) == 0 && await_ready(self, err) == 0)
        return self;
    supervisor_stop(self);
    return NULL;
}

void supervisor_stop(struct supervisor *self)
{
    if (!self)
        return;
    bury(self);
    self->setup.host->cancel(self->setup.host, self->timer);
    free(self->program);
    free(self);
}

void supervisor_add(struct supervisor *self, uint32_t link, bool has_ipv6, const struct gate_sockets *sockets)
{
    struct served *served = xmalloc(sizeof *served);
    *served = (struct served){.link = link, .has_ipv6 = has_ipv6, .sockets = *sockets};
    LIST_INSERT_HEAD(&self->served, served, list);
    introduce(self, served);
}

void supervisor_remove(struct supervisor *self, uint32_t link)
{
    struct served *served = LIST_FIRST(&self->served);
    while (served->link != link)
        served = LIST_NEXT(served, list);
    LIST_REMOVE(served, list);
    free(served);
    tell(self, &(struct gate_message){.type = GATE_REMOVE, .link = link}, NULL);
}

void supervisor_answer(struct supervisor *self, struct gate_message *answer)
{
    answer->type = GATE_ANSWER;
    tell(self, answer, NULL);
}
