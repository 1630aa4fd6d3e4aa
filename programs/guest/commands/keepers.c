#include "programs/guest/commands/keepers.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "programs/guest/commands/link.h"
#include "programs/guest/commands/pipes.h"

/* The socket takes a job at once; the job waits in it until init has forked. */
static int new_keeper(const struct keepers *keepers)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    autoclose int ours = pair[0];
    autoclose int theirs = pair[1];
    return link_send(keepers->init, "", 1, &theirs, 1) < 0 ? -1 : take_fd(&ours);
}

int keepers_dispatch(struct keepers *keepers, const struct launch_request *request, struct error *err)
{
    struct job job;
    autofree char *packed = launch_request_pack(request, &job);
    autoclose int strings = job_memory(packed, job.size);
    if (strings < 0)
        return error_errno(err, "cannot hold the command in memory");
    int descriptors[JOB_DESCRIPTORS] = {[JOB_STRINGS] = strings};
    memcpy(descriptors + JOB_STDIN, request->descriptors, sizeof request->descriptors);

    for (;;) {
        bool fresh = !keepers->idle_count;
        autoclose int keeper = fresh ? new_keeper(keepers) : keepers->idle[--keepers->idle_count];
        if (keeper >= 0 &&
            link_send(keeper, &job, sizeof job, descriptors, JOB_STDIN + request->descriptor_count) == 0)
            return take_fd(&keeper);
        if (fresh)
            return error_errno(err, "cannot start a process");
    }
}

void keepers_refill(struct keepers *keepers)
{
    int keeper = keepers->idle_count ? -1 : new_keeper(keepers);
    if (keeper >= 0)
        keepers->idle[keepers->idle_count++] = keeper;
}

struct lingerer {
    struct keepers *keepers;
    int socket;
    struct watch *watch;
};

static void lingerer_spoke(void *context)
{
    struct lingerer *self = context;
    ssize_t length = recv(self->socket, &(struct verdict){0}, sizeof(struct verdict), MSG_DONTWAIT);
    if (length > 0 || (length < 0 && (errno == EAGAIN || errno == EINTR))) /* a verdict that came too late */
        return;
    self->keepers->lingering--;
    watch_close(self->watch);
    close(self->socket);
    free(self);
}

static void await_end(struct keepers *keepers, int keeper)
{
    struct lingerer *self = xmalloc(sizeof *self);
    *self = (struct lingerer){keepers, keeper, watch_open(keepers->loop, keeper, lingerer_spoke, self)};
    keepers->lingering++;
}

void keepers_return(struct keepers *keepers, int keeper, bool reusable)
{
    if (!reusable)
        await_end(keepers, keeper);
    else if (keepers->idle_count < ARRAY_SIZE(keepers->idle))
        keepers->idle[keepers->idle_count++] = keeper;
    else
        close(keeper);
    keepers_refill(keepers);
}

void keeper_signal(int keeper, int number, bool to_all)
{
    send(keeper, &(struct job_signal){number, to_all}, sizeof(struct job_signal),
         MSG_NOSIGNAL | MSG_DONTWAIT);
}
