#include "core/config/manager.h"

#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/places.h"

static const struct warmcell_option schema[] = {
    {.name = "state_dir", .type = WARMCELL_OPTION_STRING},
    {.name = "plugin_path", .type = WARMCELL_OPTION_STRINGS},
    {.name = "record", .type = WARMCELL_OPTION_STRING},
    {.name = "audit", .type = WARMCELL_OPTION_STRING},
    {.name = "metrics", .type = WARMCELL_OPTION_STRING},
    {.name = "log_format", .type = WARMCELL_OPTION_STRING, .default_value = "text"},
    {0},
};

/* `*path` stays NULL when the setting is left out. */
static int read_path(char **path, const struct place *place, const config_setting_t *group,
                     const struct option_value *value, const char *folder)
{
    const char *name = value->option->name;
    if (value->string && !value->string[0])
        return place_refuse(place, group_line_of(group, name), "%s: it is empty", name);
    if (value->string)
        *path = path_from(folder, value->string);
    return 0;
}

static int read_outputs(struct config *config, const struct place *place, const config_setting_t *group,
                        const struct options *values, const char *folder)
{
    if (read_path(&config->record, place, group, options_get(values, "record"), folder) < 0 ||
        read_path(&config->audit, place, group, options_get(values, "audit"), folder) < 0)
        return error_result(place->err);
    if (config->record && config->audit && strcmp(config->record, config->audit) == 0)
        return place_refuse(place, group_line_of(group, "audit"), "audit: it is the file of `record`");

    const char *metrics = options_get(values, "metrics")->string;
    if (metrics && !tcp_address_parse(&config->metrics, metrics))
        return place_refuse(place, group_line_of(group, "metrics"),
                            "metrics: \"%s\" is not ADDRESS:PORT, such as 127.0.0.1:9464 or [::]:9464",
                            metrics);

    const char *format = options_get(values, "log_format")->string;
    config->logs_json = strcmp(format, "json") == 0;
    if (!config->logs_json && strcmp(format, "text") != 0)
        return place_refuse(place, group_line_of(group, "log_format"),
                            "log_format: \"%s\" is neither \"text\" nor \"json\"", format);
    return 0;
}

int manager_config_read(struct config *config, const struct place *place, const config_setting_t *group,
                        const char *folder, bool is_private)
{
    const struct group_rules rules = {.label = "manager has no setting",
                                      .schema = schema,
                                      .others = (const char *const[]){"listen", "tls", NULL}};
    autooptions struct options values = {0};
    if (group_read(place, group, &rules, &values) < 0 ||
        listen_config_read(&config->socket_path, &config->remote, place, is_private ? NULL : group, folder) <
            0 ||
        read_path(&config->state_dir, place, group, options_get(&values, "state_dir"), folder) < 0 ||
        (!is_private && read_outputs(config, place, group, &values, folder) < 0))
        return error_result(place->err);

    autofree char *runtime = place_runtime_folder();
    if (!config->state_dir)
        config->state_dir = geteuid() == 0 ? xstrdup("/var/lib/warmcell") : path_join(runtime, "state");
    for (const char *const *at = strv_items(&options_get(&values, "plugin_path")->strings); *at; at++) {
        autofree char *path = path_from(folder, *at);
        strv_add(&config->plugin_path, path);
    }
    return 0;
}
