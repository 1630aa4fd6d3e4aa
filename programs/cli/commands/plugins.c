#include <string.h>

#include "core/config/config.h"
#include "lib/base/text.h"
#include "programs/cli/command.h"
#include "programs/cli/output.h"
#include "programs/plugin-check/check.h"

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

static json_t *findings_json(const struct findings *findings)
{
    static const char *const verdicts[] = {
        [VERDICT_KEPT] = "kept", [VERDICT_BREACHED] = "breached", [VERDICT_NOT_CHECKED] = "not checked"};
    json_t *list = json_array();
    for (const struct finding *finding = findings->items; finding < findings->items + findings->count;
         finding++)
        json_array_append_new(list,
                              json_pack("{ss ss so}", "rule", finding->rule, "verdict",
                                        verdicts[finding->verdict], "detail", json_text(finding->detail)));
    return json_pack("{so sb sb so}", "kind", json_text(findings->kind), "ok",
                     !findings_count(findings, VERDICT_BREACHED), "complete",
                     !findings_count(findings, VERDICT_NOT_CHECKED), "findings", list);
}

static void print_findings(const struct findings *findings)
{
    static const char *const verdicts[] = {
        [VERDICT_KEPT] = "ok", [VERDICT_BREACHED] = "BREACH", [VERDICT_NOT_CHECKED] = "skipped"};
    for (const struct finding *finding = findings->items; finding < findings->items + findings->count;
         finding++) {
        printf("%-8s %s\n", verdicts[finding->verdict], finding->rule);
        if (finding->detail[0])
            printf("%-10s %s\n", "", finding->detail);
    }
    printf("%zu kept, %zu breached, %zu not checked\n", findings_count(findings, VERDICT_KEPT),
           findings_count(findings, VERDICT_BREACHED), findings_count(findings, VERDICT_NOT_CHECKED));
}

static int check(const struct command *self, const char *name, const struct strv *folders,
                 const struct strv *settings, bool json)
{
    struct error err;
    const char *suffix = strrchr(name, '.');
    bool is_file = !strchr(name, '/') && suffix && strcmp(suffix, ".so") == 0;
    autofree char *located = xformat("%s%s", is_file ? "./" : "", name);
    struct findings *findings = check_plugin(located, folders, settings, &err);
    if (!findings) {
        command_failed(self, err.text);
        return err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (json)
        print_json(findings_json(findings));
    else
        print_findings(findings);
    size_t breaches = findings_count(findings, VERDICT_BREACHED);
    findings_free(findings);
    autofree char *message = xformat("%s breaks the plugin contract", name);
    return breaches ? command_failed(self, message) : 0;
}

static int plugins_main(const struct command *self, char **argv)
{
    const char *path = NULL;
    const char *checked = NULL;
    autostrv struct strv settings = {0};
    bool json = false;
    const struct flag flags[] = {
        {"--check", "FILE.so", "run this plugin through the contract, and explain each breach",
         .text = &checked},
        {"--set", "K=V", "an option for the plugin that is checked", .list = &settings},
        {"--config", "F", "also look in this config's plugin_path", .text = &path},
        FLAG_JSON(&json),
        {0},
    };
    const char *name = command_parse(self, argv, flags).word[0];
    if (checked ? name != NULL : settings.count > 0)
        command_misused(self, checked ? "--check takes no other NAME" : "--set goes with --check");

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
    if (checked)
        return check(self, checked, &folders, &settings, json);
    if (name)
        strv_add(&names, name);
    else
        plugin_list_names(&folders, &names);
    return show(self, &names, &folders, json);
}

const struct command command_plugins = {
    .name = "plugins",
    .summary = "Show plugins and their options, or check one",
    .usage = "[NAME | --check FILE.so [--set K=V]...] [--json]",
    .details = "A NAME with a slash is the path of a plugin. --check runs the plugin's code in a child "
               "process, and\n"
               "has an allocator start real sandboxes.",
    .example = "warmcell plugins gvisor",
    .most_words = 1,
    .main = plugins_main,
};
