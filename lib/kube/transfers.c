#include "lib/kube/transfers.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "lib/base/clock.h"

enum {
    MOST_CONNECTIONS = 16
};

static void act(struct transfers *self, int fd, int events)
{
    int count = 0;
    curl_multi_socket_action(self->multi, fd, events, &count);
    for (const CURLMsg *message = NULL; (message = curl_multi_info_read(self->multi, &count));) {
        void *private = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
        self->ended(private, message->data.result);
    }
}

static void sockets_ready(void *context, uint32_t unused)
{
    (void)unused;
    struct transfers *self = context;
    struct epoll_event ready[MOST_CONNECTIONS];
    int count = epoll_wait(self->sockets, ready, MOST_CONNECTIONS, 0);
    for (int i = 0; i < count; i++)
        act(self, ready[i].data.fd,
            (ready[i].events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                (ready[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                (ready[i].events & EPOLLERR ? CURL_CSELECT_ERR : 0));
}

static int set_timer(CURLM *multi, long milliseconds, void *context);

static void time_is_up(void *context)
{
    struct transfers *self = context;
    act(self, CURL_SOCKET_TIMEOUT, 0);
    /* The loop's clock is coarser than libcurl's, which may not ask again for a timer that came too soon. */
    long left = -1;
    curl_multi_timeout(self->multi, &left);
    set_timer(self->multi, left, self);
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *assigned)
{
    (void)easy, (void)assigned;
    const struct transfers *self = context;
    struct epoll_event event = {
        .events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0), .data.fd = fd};
    /* After a failure here, the transfer's own time limit ends it. */
    epoll_ctl(self->sockets, EPOLL_CTL_DEL, fd, NULL);
    if (what != CURL_POLL_REMOVE)
        epoll_ctl(self->sockets, EPOLL_CTL_ADD, fd, &event);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    (void)multi;
    struct transfers *self = context;
    self->host->cancel(self->host, self->timer);
    self->timer =
        milliseconds < 0 ? 0 : self->host->timer(self->host, milliseconds * MILLISECOND, time_is_up, self);
    return 0;
}

static int start(struct transfers *self, struct error *err)
{
    autoclose int sockets = epoll_create1(EPOLL_CLOEXEC);
    self->multi = sockets < 0 ? NULL : curl_multi_init();
    if (!self->multi)
        return error_errno(err, "cannot start libcurl");
    self->sockets = take_fd(&sockets);
    self->watch = self->host->watch(self->host, self->sockets, WARMCELL_READABLE, sockets_ready, self);
    curl_multi_setopt(self->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(self->multi, CURLMOPT_SOCKETDATA, self);
    curl_multi_setopt(self->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(self->multi, CURLMOPT_TIMERDATA, self);
    curl_multi_setopt(self->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)MOST_CONNECTIONS);
    curl_multi_setopt(self->multi, CURLMOPT_MAXCONNECTS, (long)MOST_CONNECTIONS);
    return 0;
}

int transfers_add(struct transfers *self, CURL *easy, struct error *err)
{
    if (!self->multi && start(self, err) < 0)
        return error_result(err);
    CURLMcode result = curl_multi_add_handle(self->multi, easy);
    return result == CURLM_OK ? 0 : error_set(err, EIO, "libcurl: %s", curl_multi_strerror(result));
}

void transfers_remove(struct transfers *self, CURL *easy)
{
    if (self->multi)
        curl_multi_remove_handle(self->multi, easy);
}

void transfers_clear(struct transfers *self)
{
    if (!self->multi)
        return;
    curl_multi_cleanup(TAKE(self->multi));
    self->host->cancel(self->host, self->timer);
    self->host->cancel(self->host, self->watch);
    close(self->sockets);
}
