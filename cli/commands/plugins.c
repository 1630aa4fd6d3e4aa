#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "core/config/config.h"

static json_t *option_json(const struct warmcell_option *option)
{
    size_t choices = 0;
    while (option->choices && option->choices[choices])
        choices++;
    bool ranged = option_has_range(option);
    return json_pack("{so ss sb so so? so? so? so}", "name", json_text(option->name), "type",
                     option_type_name(option->type), "required", option->flags & WARMCELL_OPTION_REQUIRED,
                     "default", json_text(option->default_value), "minimum",
                     ranged ? json_real(option->minimum) : NULL, "maximum",
                     ranged ? json_real(option->maximum) : NULL, "choices",
                     choices ? json_texts(option->choices, choices) : NULL, "help", json_text(option->help));
}

static json_t *plugin_json(const struct plugin *plugin)
{
    const struct warmcell_plugin *descriptor = &plugin->descriptor;
    json_t *options = json_array();
    for (const struct warmcell_option *option = plugin->schema; option->name; option++)
        json_array_append_new(options, option_json(option));
    return json_pack("{ss ss so so so so so}", "name", descriptor->name, "kind",
                     plugin_kind_name(descriptor->kind), "version", json_text(descriptor->version), "abi",
                     json_sprintf("%u.%u", descriptor->abi_major, descriptor->abi_minor), "path",
                     json_text(plugin->path), "summary", json_text(descriptor->summary), "options", options);
}

static void print_option(const struct warmcell_option *option)
{
    printf("  %s (%s", option->name, option_type_name(option->type));
    if (option_has_range(option))
        printf(", %s to %s", option_format_bound(option, option->minimum).text,
               option_format_bound(option, option->maximum).text);
    autofree char *choices = option->choices ? text_join(option->choices) : NULL;
    if (choices)
        printf(": %s", choices);
    if (option->flags & WARMCELL_OPTION_REQUIRED)
        printf("; required");
    else if (option->default_value)
        printf("; default %s", option->default_value);
    printf(")\n      %s\n", option->help);
}

static void print_plugin(const struct plugin *plugin, bool first)
{
    const struct warmcell_plugin *descriptor = &plugin->descriptor;
    printf("%s%s: %s %s, ABI %u.%u, %s\n  %s\n", first ? "" : "\n", descriptor->name,
           plugin_kind_name(descriptor->kind), descriptor->version, descriptor->abi_major,
           descriptor->abi_minor, plugin->path, descriptor->summary);
    for (const struct warmcell_option *option = plugin->schema; option->name; option++)
        print_option(option);
}

static int show(const struct command *self, const struct strv *names, const struct strv *folders, bool json)
{
    json_auto_t *plugins = json_array();
    int status = 0;
    for (size_t i = 0; i < names->count; i++) {
        struct error err;
        struct plugin *plugin = plugin_load(names->items[i], 0, folders, &err);
        if (!plugin)
            status = command_failed(self, err.text);
        else if (json)
            json_array_append_new(plugins, plugin_json(plugin));
        else
            print_plugin(plugin, i == 0);
        plugin_free(plugin);
    }
    if (json)
        print_json(json_pack("{sO}", "plugins", plugins));
    return status;
}

static int plugins_main(const struct command *self, char **argv)
{
    const char *path = NULL;
    bool json = false;
    const struct flag flags[] = {
        {"--config", "F", "also look in this config's plugin_path", .text = &path},
        FLAG_JSON(&json),
        {0},
    };
    const char *name = command_parse(self, argv, flags).word[0];

    struct error err;
    struct config *config = path ? config_load(path, false, &err) : NULL;
    if (path && !config) {
        command_failed(self, err.text);
        return EXIT_USAGE;
    }
    autostrv struct strv folders = {0};
    autostrv struct strv names = {0};
    strv_extend(&folders, config ? strv_items(&config->plugin_path) : NULL);
    config_free(config);
    if (name)
        strv_add(&names, name);
    else
        plugin_list_names(&folders, &names);
    return show(self, &names, &folders, json);
}

const struct command command_plugins = {
    .name = "plugins",
    .summary = "Show plugins and their options",
    .usage = "[NAME] [--json]",
    .details = "A NAME with a slash is the path of a plugin.",
    .example = "warmcell plugins gvisor",
    .most_words = 1,
    .main = plugins_main,
};
