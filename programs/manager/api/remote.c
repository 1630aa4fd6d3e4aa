/* The control API on TCP. A caller is the name in a certificate that the manager's CA has signed. */
#include <netinet/in.h>
#include <stdio.h>

#include "lib/base/tcp_socket.h"
#include "lib/base/text.h"
#include "programs/manager/internal.h"

enum {
    LONGEST_CALLER = 64,
};

struct remote {
    struct rpc_service service;
    struct tls_server *tls;
    struct rpc_server *server;
};

/* getsockname() or getpeername(). An IPv6 socket shows an IPv4 address as a mapped one. */
static bool read_address(int fd, __typeof__(getsockname) *ask, struct address *address)
{
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } name = {.six = {0}};
    if (ask(fd, &name.any, &(socklen_t){sizeof name}) < 0)
        return false;
    if (name.any.sa_family == AF_INET)
        *address = address_make(AF_INET, &name.four.sin_addr);
    else if (IN6_IS_ADDR_V4MAPPED(&name.six.sin6_addr))
        *address = address_make(AF_INET, &name.six.sin6_addr.s6_addr32[3]);
    else
        *address = address_make(AF_INET6, &name.six.sin6_addr);
    return true;
}

/* The source that the kernel picks to reach `peer`. This sends nothing. */
static bool find_source(const struct address *peer, struct address *source)
{
    struct sockaddr_storage name;
    socklen_t length = endpoint_to_socket(peer, 1, &name);
    autoclose int fd = socket(peer->family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&name, length) == 0 &&
           read_address(fd, getsockname, source);
}

/* NULL for a client on this host. */
static char *our_host_for(const struct rpc_call *call, const struct remote_config *config)
{
    struct address peer;
    struct address source = config->listen.address;
    if (read_address(rpc_call_peer(call)->fd, getpeername, &peer) && find_source(&peer, &source) &&
        address_equal(&peer, &source))
        return NULL;
    return xstrdup(
        address_format_host(address_is_any(&config->listen.address) ? &source : &config->listen.address)
            .text);
}

static void serve_named(struct rpc_call *call, const struct rpc_route *route, const void *request,
                        void *context)
{
    struct manager *manager = context;
    const char *name = rpc_call_peer(call)->name;
    if (text_is_empty(name) || strlen(name) > LONGEST_CALLER || !text_is_printable(name)) {
        rpc_call_fail(call, RPC_PERMISSION_DENIED,
                      "a client's certificate needs a common name of 1 to %d printable bytes",
                      LONGEST_CALLER);
        return;
    }
    const struct remote_config *config = &manager->config->remote;
    autofree char *our_host = route->method == &RPC_CLAIM ? our_host_for(call, config) : NULL;
    struct caller caller = {.manager = manager,
                            .credentials = {.certificate = name, .is_default = true},
                            .is_operator = strv_contains(&config->operators, name),
                            .our_host = our_host};
    snprintf(caller.name, sizeof caller.name, "name:%s", name);
    route->handle(call, request, &caller);
}

struct remote *remote_open(struct manager *manager, struct error *err)
{
    const struct remote_config *config = &manager->config->remote;
    autotls struct tls_files files = {0};
    struct tls_server *tls = NULL;
    if (tls_files_read(&files, config->tls_dir, TLS_SERVER, err) < 0 ||
        !(tls = tls_server_with_authority(&files, err))) {
        error_fill(err, ENOEXEC, "%s: tls: %s", manager->config->file, err->text);
        return NULL;
    }
    struct sockaddr_storage name;
    int fd = tcp_listen(&name, endpoint_to_socket(&config->listen.address, config->listen.port, &name));
    if (fd < 0) {
        error_fill_errno(err, "cannot listen on %s", config->listen.text);
        error_fill(err, err->code, "%s; the port may be in use, or the address not this host's", err->text);
        tls_server_free(tls);
        return NULL;
    }
    struct remote *remote = xmalloc(sizeof *remote);
    *remote = (struct remote){.service = {.context = manager, .intercept = serve_named}, .tls = tls};
    remote->server = control_serve(manager, &remote->service, tls, fd);
    return remote;
}

void remote_drain(struct remote *remote)
{
    if (remote)
        rpc_server_drain(remote->server);
}

void remote_close(struct remote *remote)
{
    if (!remote)
        return;
    rpc_server_stop(remote->server);
    tls_server_free(remote->tls);
    free(remote);
}
