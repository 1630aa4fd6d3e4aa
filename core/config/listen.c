#include "core/config/listen.h"

#include "core/config/group.h"
#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/base/text.h"
#include "lib/base/unix_socket.h"

static const struct warmcell_option tls_schema[] = {
    {.name = "dir",
     .type = WARMCELL_OPTION_STRING,
     .flags = WARMCELL_OPTION_REQUIRED,
     .help = "the manager's folder that `warmcell certs` made"},
    {.name = "operators", .type = WARMCELL_OPTION_STRINGS},
    {0},
};

bool tcp_address_parse(struct tcp_address *result, const char *text)
{
    const char *local_port = text_after(text, "localhost:");
    result->text = local_port ? xformat("127.0.0.1:%s", local_port) : xstrdup(text);
    return endpoint_parse(result->text, &result->address, &result->port) && result->port;
}

static int add_address(char **socket_path, struct remote_config *remote, const char *text, const char *folder,
                       struct error *err)
{
    if (!text)
        return error_set(err, EINVAL, "it must be a string in double quotes, or a list of them");
    const char *path = unix_target_path(text);
    if (path ? *socket_path != NULL : remote->listen.text != NULL)
        return error_set(err, EINVAL, "it takes one unix socket and one TCP address at the most");
    if (path && path[0]) {
        *socket_path = path_from(folder, path);
        return 0;
    }

    if (!tcp_address_parse(&remote->listen, text))
        return error_set(err, EINVAL,
                         "\"%s\" is neither unix:PATH nor ADDRESS:PORT, such as 0.0.0.0:7443 or [::]:7443",
                         text);
    return 0;
}

static int read_tls(struct remote_config *remote, const struct place *place, const config_setting_t *group,
                    const char *folder)
{
    autooptions struct options values = {0};
    if (group_read(place, group, &(struct group_rules){.label = "tls has no setting", .schema = tls_schema},
                   &values) < 0)
        return error_result(place->err);
    remote->tls_dir = path_from(folder, options_get(&values, "dir")->string);
    strv_extend(&remote->operators, strv_items(&options_get(&values, "operators")->strings));
    return 0;
}

int listen_config_read(char **socket_path, struct remote_config *remote, const struct place *place,
                       const config_setting_t *manager, const char *folder)
{
    const config_setting_t *listen = group_child(manager, "listen");
    const config_setting_t *tls = group_child(manager, "tls");
    bool is_list = listen && config_setting_is_aggregate(listen);
    for (int i = 0; listen && i < (is_list ? config_setting_length(listen) : 1); i++) {
        const char *text =
            is_list ? config_setting_get_string_elem(listen, i) : config_setting_get_string(listen);
        if (add_address(socket_path, remote, text, folder, place->err) < 0)
            return place_refuse(place, listen, "listen: %s", place->err->text);
    }

    if (remote->listen.text && !tls)
        return place_refuse(
            place, listen,
            "listen: a TCP address needs a tls group, like tls = { dir = \"certs/manager\"; }; "
            "`warmcell certs` makes the files");
    if (tls && !remote->listen.text)
        return place_refuse(place, tls, "tls is for a TCP address, and listen has none");
    if (tls)
        return read_tls(remote, place, tls, folder);
    autofree char *runtime = place_runtime_folder();
    if (!*socket_path)
        *socket_path = path_join(runtime, MANAGER_SOCKET_NAME);
    return 0;
}

void remote_config_clear(struct remote_config *remote)
{
    free(remote->listen.text);
    free(remote->tls_dir);
    strv_clear(&remote->operators);
    *remote = (struct remote_config){0};
}
