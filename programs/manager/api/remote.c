/* The control API on TCP. A caller is the name in a certificate that the manager's CA has signed. */
#include <netinet/in.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "programs/manager/internal.h"

enum {
    LONGEST_CALLER = 64,
    MAX_ROUTES = 32,
};

/* The source that the kernel picks to reach `peer`. This sends nothing. */
static bool find_source(const struct address *peer, struct address *source)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } name;
    socklen_t length = endpoint_to_socket(peer, 1, &name.any);
    autoclose int fd = socket(peer->family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&name, length) < 0 ||
        getsockname(fd, (struct sockaddr *)&name, &length) < 0)
        return false;
    *source = address_make(peer->family, peer->family == AF_INET ? (void *)&name.four.sin_addr
                                                                 : (void *)&name.six.sin6_addr);
    return true;
}

/* NULL for a client on this host. */
static char *our_host_for(const struct rpc_call *call, const struct remote_config *config)
{
    autofree char *text = rpc_call_peer_address(call);
    struct address peer;
    struct address source = config->listen.address;
    if (text && endpoint_parse(text, &peer, &(uint16_t){0}) && find_source(&peer, &source) &&
        address_equal(&peer, &source))
        return NULL;
    return xstrdup(
        address_format_host(address_is_any(&config->listen.address) ? &source : &config->listen.address)
            .text);
}

static void serve_named(struct rpc_call *call, const void *request, void *context)
{
    struct manager *manager = context;
    autofree char *name = rpc_call_peer_name(call);
    if (text_is_empty(name) || strlen(name) > LONGEST_CALLER || !text_is_printable(name)) {
        rpc_call_fail(call, RPC_PERMISSION_DENIED,
                      "a client's certificate needs a common name of 1 to %d printable bytes",
                      LONGEST_CALLER);
        return;
    }
    const struct rpc_method *method = rpc_call_method(call);
    const struct remote_config *config = &manager->config->remote;
    autofree char *our_host = method == &RPC_CLAIM ? our_host_for(call, config) : NULL;
    struct caller caller = {.manager = manager,
                            .credentials = {.certificate = name, .is_default = true},
                            .is_operator = strv_contains(&config->operators, name),
                            .our_host = our_host};
    snprintf(caller.name, sizeof caller.name, "name:%s", name);
    const struct rpc_route *route = control_routes;
    while (route->method != method)
        route++;
    route->handle(call, request, &caller);
}

struct rpc_server *remote_open(struct manager *manager, struct error *err)
{
    static struct rpc_route routes[MAX_ROUTES + 1]; /* they outlive the server */
    for (size_t i = 0; i < MAX_ROUTES && control_routes[i].method; i++)
        routes[i] = (struct rpc_route){control_routes[i].method, serve_named};

    const struct remote_config *config = &manager->config->remote;
    autotls struct tls_files files = {0};
    if (tls_files_read(&files, config->tls_dir, TLS_SERVER, err) < 0) {
        error_fill(err, ENOEXEC, "%s: tls: %s", manager->config->file, err->text);
        return NULL;
    }
    const struct rpc_server_setup setup = {.routes = routes,
                                           .context = manager,
                                           .largest_request = LARGEST_CONTROL_REQUEST,
                                           .listen = config->listen.text,
                                           .handshake_ms = GREETING_TIMEOUT_MS,
                                           .tls = &files};
    struct rpc_server *server = rpc_server_start(manager->rpc, &setup, err);
    if (!server)
        error_fill(err, err->code, "%s; the port may be in use, or the address not this host's", err->text);
    return server;
}
