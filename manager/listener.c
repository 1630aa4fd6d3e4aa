/* The control socket. libgrpc cannot tell who is on a unix socket, so we accept connections ourselves and
 * hand each to a server that is only for that user. A call's identity is then the server that it arrived on.
 */
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "base/places.h"
#include "base/unix_socket.h"
#include "manager/internal.h"

#define CLIENT_GROUP "warmcell"

enum {
    ACCEPT_PAUSE_MS = 100
};

const struct rpc_route control_routes[] = {
    {&RPC_CLAIM, serve_claim},         {&RPC_RENEW, serve_renew},   {&RPC_RELEASE, serve_release},
    {&RPC_GET_LEASE, serve_get_lease}, {&RPC_ALLOW, serve_allow},   {&RPC_DENIED, serve_denied},
    {&RPC_LIST, serve_list},           {&RPC_STATUS, serve_status}, {0},
};

struct user {
    struct caller caller;
    uid_t uid;
    struct rpc_server *server;
    LIST_ENTRY(user) link;
};

struct listener {
    struct manager *manager;
    int fd; /* -1 once it drains */
    uv_poll_t poll;
    uv_timer_t pause;
    LIST_HEAD(, user) users;
};

static struct rpc_server *server_for(struct listener *listener, uid_t uid)
{
    struct user *user = NULL;
    LIST_FOREACH (user, &listener->users, link)
        if (user->uid == uid)
            return user->server;

    user = xmalloc(sizeof *user);
    *user = (struct user){
        .caller = {.manager = listener->manager, .is_operator = uid == 0 || uid == geteuid()}, .uid = uid};
    snprintf(user->caller.name, sizeof user->caller.name, "uid:%u", uid);
    const struct rpc_server_setup setup = {
        .routes = control_routes, .context = &user->caller, .largest_request = LARGEST_CONTROL_REQUEST};
    struct error unused; /* only listening can fail */
    user->server = rpc_server_start(listener->manager->rpc, &setup, &unused);
    LIST_INSERT_HEAD(&listener->users, user, link);
    return user->server;
}

static void connection_ready(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *timer)
{
    uv_poll_start(&((struct listener *)timer->data)->poll, UV_READABLE, connection_ready);
}

static void connection_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct listener *listener = poll->data;
    autoclose int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0) {
        rpc_server_adopt(server_for(listener, peer.uid), take_fd(&fd));
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        log_warning("cannot accept a connection: %m");
        uv_poll_stop(poll); /* or the loop would spin while descriptors are short */
        uv_timer_start(&listener->pause, resume, ACCEPT_PAUSE_MS, 0);
    }
}

/* A child that a killed manager had just forked holds its socket a little longer. */
static bool listener_has_died(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid > 0 && kill(peer.pid, 0) < 0 && errno == ESRCH;
}

static int remove_stale_socket(const char *path, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return 0;
    if (!S_ISSOCK(info.st_mode))
        return error_set(err, EEXIST, "cannot listen on %s: something that is not a socket is there", path);
    autoclose int other = unix_connect(path, err);
    if (other != -ECONNREFUSED && !listener_has_died(other))
        return error_set(err, EADDRINUSE,
                         "another manager listens on %s; stop it, or set another manager.listen", path);
    return unlink(path) < 0 ? error_errno(err, "cannot remove the old socket %s", path) : 0;
}

struct listener *listener_open(struct manager *manager, struct error *err)
{
    const char *path = manager->config->socket_path;
    autofree char *folder = path_parent(path);
    autofree char *usual =
        place_runtime_folder(); /* it may be in /tmp, where anyone could have made it first */
    if (make_folders(folder, 0755, err) < 0 ||
        (strcmp(folder, usual) == 0 && place_check_own(folder, err) < 0) ||
        remove_stale_socket(path, err) < 0)
        return NULL;

    /* Whoever can connect can claim. */
    const struct group *clients = manager->options->is_private ? NULL : getgrnam(CLIENT_GROUP);
    bool shared = clients && (geteuid() == 0 || group_member(clients->gr_gid));
    int fd = unix_listen(path, shared ? 0660 : 0600, shared ? clients->gr_gid : (gid_t)-1, err);
    if (fd < 0)
        return NULL;

    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.manager = manager, .fd = fd};
    uv_timer_init(&manager->loop, &listener->pause);
    uv_poll_init(&manager->loop, &listener->poll, fd);
    listener->poll.data = listener->pause.data = listener;
    resume(&listener->pause);
    return listener;
}

void listener_drain(struct listener *listener)
{
    if (!listener || listener->fd < 0)
        return;
    unlink(listener->manager->config->socket_path);
    uv_timer_stop(&listener->pause);
    uv_close((uv_handle_t *)&listener->poll, NULL);
    close_at(&listener->fd);
}

static void free_listener(uv_handle_t *pause)
{
    autofree struct listener *listener = pause->data;
    for (struct user *user = LIST_FIRST(&listener->users), *next = NULL; user; user = next) {
        next = LIST_NEXT(user, link);
        free(user);
    }
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    listener_drain(listener);
    struct user *user = NULL;
    LIST_FOREACH (user, &listener->users, link)
        rpc_server_stop(user->server);
    uv_close((uv_handle_t *)&listener->pause, free_listener);
}
