#include "programs/manager/pool/network.h"

#include <netinet/in.h>

#include "core/plugin/loader.h"
#include "lib/base/tcp_socket.h"

static const char *const *copy_list(struct strv *copy, const char *const *list)
{
    strv_extend(copy, list);
    return strv_items(copy);
}

struct network *network_copy(const void *from_plugin)
{
    struct network *network = xcalloc(1, sizeof *network);
    struct warmcell_network *view = &network->view;
    abi_copy(view, sizeof *view, from_plugin);
    view->size = sizeof *view;
    network->own_listener = -1;
    if (view->namespace_path)
        view->namespace_path = network->namespace_path = xstrdup(view->namespace_path);
    view->addresses = copy_list(&network->addresses, view->addresses);
    view->resolvers = copy_list(&network->resolvers, view->resolvers);
    view->labels = copy_list(&network->labels, view->labels);
    return network;
}

int network_listen(struct network *network, const struct address *address, struct error *err)
{
    union {
        struct sockaddr_storage storage;
        struct sockaddr any;
        struct sockaddr_in four; /* IPv6 has its port in the same place */
    } name;
    socklen_t length = endpoint_to_socket(address, 0, &name.storage);
    network->own_listener = tcp_listen(&name.storage, length);
    if (network->own_listener < 0 || getsockname(network->own_listener, &name.any, &length) < 0)
        return error_errno(err, "cannot take a port for clients on other hosts");
    network->view.public_listener = network->own_listener;
    network->view.public_port = ntohs(name.four.sin_port);
    return 0;
}

void network_free(struct network *network)
{
    if (!network)
        return;
    strv_clear(&network->addresses);
    strv_clear(&network->resolvers);
    strv_clear(&network->labels);
    close_at(&network->own_listener);
    free(network->namespace_path);
    free(network);
}
