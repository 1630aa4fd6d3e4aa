/* The control socket. A caller is the user and the groups that the kernel names for a connection. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/base/text.h"
#include "lib/base/unix_socket.h"
#include "programs/manager/internal.h"

#define CLIENT_GROUP "warmcell"

static const struct rpc_route control_routes[] = {
    {&RPC_CLAIM, serve_claim},
    {&RPC_RENEW, serve_renew},
    {&RPC_RELEASE, serve_release},
    {&RPC_GET_LEASE, serve_get_lease},
    {&RPC_ALLOW, serve_allow},
    {&RPC_DENIED, serve_denied},
    {&RPC_LIST, serve_list},
    {&RPC_STATUS, serve_status},
    {&RPC_RELOAD, serve_reload},
    {&RPC_DRAIN, serve_drain},
    {0},
};

struct listener {
    struct manager *manager;
    struct rpc_service service;
    struct rpc_server *server;
    bool is_draining;
    gid_t clients; /* the group that is admitted by default, or -1 */
};

static void take_call(void *service, struct call_stream *stream, const char *path)
{
    rpc_serve(service, stream, path);
}

struct rpc_server *control_serve(struct manager *manager, struct rpc_service *service, struct tls_server *tls,
                                 int fd)
{
    service->routes = control_routes;
    service->largest_request = LARGEST_CONTROL_REQUEST;
    const struct rpc_server_setup setup = {.loop = &manager->loop,
                                           .tls = tls,
                                           .greeting_ms = GREETING_TIMEOUT_MS,
                                           .sensitive = true,
                                           .take = take_call,
                                           .context = service};
    return rpc_server_start(&setup, fd);
}

/* As they were when it connected. The first group is its own. */
static bool read_credentials(int fd, struct credentials *who)
{
    struct ucred peer;
    socklen_t size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 && errno != ERANGE))
        return false;
    who->uid = peer.uid;
    who->groups.count = 1 + size / sizeof(id_t);
    who->groups.items = xcalloc(who->groups.count, sizeof(id_t));
    who->groups.items[0] = peer.gid;
    return !size || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, who->groups.items + 1, &size) == 0;
}

static void serve_user(struct rpc_call *call, const struct rpc_route *route, const void *request,
                       void *context)
{
    const struct listener *listener = context;
    struct caller caller = {.manager = listener->manager};
    struct credentials *who = &caller.credentials;
    if (read_credentials(rpc_call_peer(call)->fd, who)) {
        caller.is_operator = who->uid == 0 || who->uid == geteuid();
        who->is_default = caller.is_operator || id_list_has(&who->groups, listener->clients);
        snprintf(caller.name, sizeof caller.name, "uid:%u", who->uid);
        route->handle(call, request, &caller);
    } else {
        rpc_call_fail(call, RPC_PERMISSION_DENIED, "the kernel does not say who the caller is: %m");
    }
    free(who->groups.items);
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

    const struct group *clients = manager->options->is_private ? NULL : getgrnam(CLIENT_GROUP);
    gid_t group = clients && (geteuid() == 0 || group_member(clients->gr_gid)) ? clients->gr_gid : (gid_t)-1;
    int fd = unix_listen(path, 0600, group, err);
    if (fd < 0)
        return NULL;

    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){
        .manager = manager, .service = {.context = listener, .intercept = serve_user}, .clients = group};
    listener->server = control_serve(manager, &listener->service, NULL, fd);
    return listener;
}

static bool others_hold_leases(const struct manager *manager)
{
    autofree char *own = xformat("uid:%u", geteuid());
    const struct lease *lease = NULL;
    TAILQ_FOREACH (lease, &manager->in_force, link)
        if (text_after(lease->owner, "uid:") && strcmp(lease->owner, own) != 0 &&
            strcmp(lease->owner, "uid:0") != 0)
            break;
    return lease;
}

/* The file's mode is a first wall, unless there are callers whom no mode can describe: those whom a pool
 * names, and those who must go on renewing what an earlier config gave them. */
void listener_admit(struct listener *listener)
{
    if (!listener || listener->is_draining)
        return;
    const struct config *config = listener->manager->config;
    mode_t mode = listener->clients == (gid_t)-1 ? 0600 : 0660;
    for (size_t i = 0; i < config->pool_count && !listener->manager->options->is_private; i++)
        mode |= access_names_ids(&config->pools[i].access) ? 0666 : 0;
    mode |= others_hold_leases(listener->manager) ? 0666 : 0;
    if (fchmodat(AT_FDCWD, config->socket_path, mode, AT_SYMLINK_NOFOLLOW) < 0)
        log_warning("cannot set the mode of %s: %m", config->socket_path);
}

void listener_drain(struct listener *listener)
{
    if (!listener || listener->is_draining)
        return;
    unlink(listener->manager->config->socket_path);
    listener->is_draining = true;
    rpc_server_drain(listener->server);
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    listener_drain(listener);
    rpc_server_stop(listener->server);
    free(listener);
}
