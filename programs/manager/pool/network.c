#include "programs/manager/pool/network.h"

#include "core/plugin/loader.h"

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
    if (view->namespace_path)
        view->namespace_path = network->namespace_path = xstrdup(view->namespace_path);
    view->addresses = copy_list(&network->addresses, view->addresses);
    view->resolvers = copy_list(&network->resolvers, view->resolvers);
    view->labels = copy_list(&network->labels, view->labels);
    return network;
}

void network_free(struct network *network)
{
    if (!network)
        return;
    strv_clear(&network->addresses);
    strv_clear(&network->resolvers);
    strv_clear(&network->labels);
    free(network->namespace_path);
    free(network);
}
