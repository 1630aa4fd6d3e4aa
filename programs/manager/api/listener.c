/* The control socket. libgrpc cannot tell who is on a unix socket, so we accept connections ourselves and
 * hand each to a server that is only for that user. A call's identity is then the server that it arrived on.
 */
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
#include "programs/manager/api/acceptor.h"
#include "programs/manager/api/pending_connections.h"
#include "programs/manager/internal.h"

#define CLIENT_GROUP "warmcell"

enum {
    CROWDED_TIMEOUT_MS = 250,
    MOST_STRANGERS = 64, /* for whom a server is made only to refuse them in words */
};

const struct rpc_route control_routes[] = {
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

/* A user, with one set of groups. */
struct user {
    struct caller caller;
    struct rpc_server *server;
    LIST_ENTRY(user) link;
};

struct listener {
    struct manager *manager;
    struct acceptor *acceptor; /* NULL once it drains */
    struct pending_connections pending;
    gid_t clients; /* the group that is admitted by default, or -1 */
    LIST_HEAD(, user) users;
    unsigned strangers;
};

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

static struct user *find_user(const struct listener *listener, const struct credentials *who)
{
    struct user *user = NULL;
    LIST_FOREACH (user, &listener->users, link) {
        const struct credentials *theirs = &user->caller.credentials;
        if (theirs->uid == who->uid && theirs->groups.count == who->groups.count &&
            memcmp(theirs->groups.items, who->groups.items, who->groups.count * sizeof(id_t)) == 0)
            break;
    }
    return user;
}

/* It takes the groups. NULL for one stranger too many. */
static struct user *add_user(struct listener *listener, struct credentials *who)
{
    struct caller caller = {.manager = listener->manager,
                            .credentials = *who,
                            .is_operator = who->uid == 0 || who->uid == geteuid()};
    caller.credentials.is_default = caller.is_operator || id_list_has(&who->groups, listener->clients);
    snprintf(caller.name, sizeof caller.name, "uid:%u", who->uid);
    bool is_stranger = !access_is_known(&caller);
    if (is_stranger && listener->strangers == MOST_STRANGERS)
        return NULL;
    listener->strangers += is_stranger;
    who->groups.items = NULL;

    struct user *user = xmalloc(sizeof *user);
    user->caller = caller;
    const struct rpc_server_setup setup = {
        .routes = control_routes, .context = &user->caller, .largest_request = LARGEST_CONTROL_REQUEST};
    user->server =
        rpc_server_start(listener->manager->rpc, &setup, &(struct error){0}); /* only listening fails */
    LIST_INSERT_HEAD(&listener->users, user, link);
    return user;
}

static void admit(struct pending_connections *pending, int fd)
{
    struct listener *listener = CONTAINER_OF(pending, struct listener, pending);
    struct credentials who = {0};
    struct user *user = NULL;
    if (read_credentials(fd, &who) &&
        ((user = find_user(listener, &who)) || (user = add_user(listener, &who))))
        rpc_server_adopt(user->server, fd);
    else
        close(fd);
    free(who.groups.items);
}

static void accepted(void *listener, int fd)
{
    pending_connections_add(&((struct listener *)listener)->pending, fd);
}

static void crowded(void *listener)
{
    pending_connections_clear(&((struct listener *)listener)->pending, CROWDED_TIMEOUT_MS);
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

    static const struct acceptor_events events = {accepted, crowded};
    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.manager = manager,
                                  .acceptor = acceptor_open(&manager->loop, fd, &events, listener),
                                  .pending = {&manager->loop, GREETING_TIMEOUT_MS, admit},
                                  .clients = group};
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
    if (!listener || !listener->acceptor)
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
    if (!listener || !listener->acceptor)
        return;
    unlink(listener->manager->config->socket_path);
    acceptor_close(TAKE(listener->acceptor));
    pending_connections_clear(&listener->pending, 0);
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    listener_drain(listener);
    for (struct user *user = LIST_FIRST(&listener->users), *next = NULL; user; user = next) {
        next = LIST_NEXT(user, link);
        rpc_server_stop(user->server);
        free(user->caller.credentials.groups.items);
        free(user);
    }
    free(listener);
}
