#include "plugins/allocators/kubernetes/lifeline.h"

#include <errno.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/kube/names.h"

#define RETRY (100 * MILLISECOND)

struct lifeline {
    const struct warmcell_host *host;
    struct address pod;
    int socket;
    warmcell_handle waiting; /* a watch or a timer */
};

static void try_once(void *context);

static void try_later(struct lifeline *self)
{
    close_at(&self->socket);
    self->socket = -1;
    self->waiting = self->host->timer(self->host, RETRY, try_once, self);
}

static void answered(void *context, uint32_t events)
{
    (void)events;
    struct lifeline *self = context;
    struct sockaddr_storage peer;
    self->host->cancel(self->host, self->waiting);
    if (getpeername(self->socket, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) < 0)
        try_later(self);
}

static void try_once(void *context)
{
    struct lifeline *self = context;
    struct sockaddr_storage name;
    socklen_t length = endpoint_to_socket(&self->pod, POD_LIFELINE_PORT, &name);
    self->socket = socket(self->pod.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (self->socket < 0 ||
        (connect(self->socket, (struct sockaddr *)&name, length) < 0 && errno != EINPROGRESS))
        try_later(self);
    else
        self->waiting = self->host->watch(self->host, self->socket, WARMCELL_WRITABLE, answered, self);
}

struct lifeline *lifeline_throw(const struct warmcell_host *host, const struct address *pod)
{
    struct lifeline *self = xmalloc(sizeof *self);
    *self = (struct lifeline){.host = host, .pod = *pod};
    try_once(self);
    return self;
}

void lifeline_cut(struct lifeline *self)
{
    if (!self)
        return;
    self->host->cancel(self->host, self->waiting);
    close_at(&self->socket);
    free(self);
}
