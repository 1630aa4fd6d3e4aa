#include "programs/sim/candidate.h"

#include <string.h>

#include "lib/base/text.h"

enum {
    MOST_CANDIDATES = 1000
};

void split_commas(const char *text, struct strv *parts)
{
    autofree char *copy = xstrdup(text);
    for (char *rest = copy; rest;)
        strv_add(parts, strsep(&rest, ","));
}

/* Returns the OPTION=VALUE of a setting that is for this plugin, else NULL. */
static const char *setting_for(const struct plugin *plugin, const char *setting)
{
    const char *after = text_after(setting, plugin->descriptor.name);
    const char *pair = after && *after == '.' ? after + 1 : setting;
    for (const struct warmcell_option *option = plugin->schema; option->name; option++)
        if ((after = text_after(pair, option->name)) && *after == '=')
            return pair;
    return NULL;
}

static void values_of(const struct candidate_request *request, const struct plugin *plugin,
                      const struct warmcell_option *option, struct strv *values)
{
    autofree char *key = xformat("%s=", option->name);
    bool is_text = option->type == WARMCELL_OPTION_STRINGS ||
                   (option->type == WARMCELL_OPTION_STRING && !option->choices);
    for (size_t i = 0; i < request->settings->count; i++) {
        const char *pair = setting_for(plugin, request->settings->items[i]);
        const char *value = pair ? text_after(pair, key) : NULL;
        if (value && request->sweeps && !is_text)
            split_commas(value, values);
        else if (value)
            strv_add(values, value);
    }
}

static void copy_value(struct option_value *to, const struct option_value *from)
{
    free(to->string);
    *to = (struct option_value){to->option, from->given, from->integer, from->number,
                                from->string ? xstrdup(from->string) : NULL};
    strv_extend(&to->strings, strv_items(&from->strings));
}

/* `variant` counts through the combinations of values, and what is left of it is returned there. */
static int set_option(struct candidate *candidate, const struct candidate_request *request,
                      struct option_value *value, size_t *variant, struct error *err)
{
    const struct warmcell_option *option = value->option;
    const struct plugin *plugin = candidate->choice.plugin;
    autostrv struct strv values = {0};
    values_of(request, plugin, option, &values);
    if (!values.count && request->configured && strcmp(request->configured->plugin->path, plugin->path) == 0)
        copy_value(value, options_get(&request->configured->options, option->name));

    bool is_list = option->type == WARMCELL_OPTION_STRINGS;
    size_t chosen = values.count - 1;
    if (values.count && request->sweeps && !is_list) {
        chosen = *variant % values.count;
        *variant /= values.count;
    }
    for (size_t i = 0; i < values.count; i++) {
        if (!is_list && i != chosen)
            continue;
        if (option_set(value, values.items[i], err) < 0)
            return error_wrap(err, "option \"%s\"", option->name);
        autofree char *before = candidate->label;
        candidate->label = xformat("%s %s=%s", before, option->name, values.items[i]);
    }
    if ((option->flags & WARMCELL_OPTION_REQUIRED) && !value->given)
        return error_set(err, ENODATA, "it needs --set %s=VALUE: %s", option->name, option->help);
    return 0;
}

static void clear_candidate(struct candidate *candidate)
{
    free(candidate->label);
    options_clear(&candidate->choice.options);
    plugin_free(candidate->choice.plugin);
}

/* Two files may hold plugins of one name. */
static char *label_of(const struct candidates *candidates, const struct plugin *plugin, const char *name)
{
    for (size_t i = 0; i < candidates->count; i++) {
        const struct plugin *other = candidates->items[i].choice.plugin;
        if (strcmp(other->descriptor.name, plugin->descriptor.name) == 0 &&
            strcmp(other->path, plugin->path) != 0)
            return xstrdup(name);
    }
    return xstrdup(plugin->descriptor.name);
}

/* 1 when it was added, and 0 when there are no more variants. */
static int add_variant(struct candidates *candidates, const struct candidate_request *request,
                       const char *name, size_t variant, struct error *err)
{
    struct plugin *plugin = plugin_load(name, request->kind, request->folders, err);
    if (!plugin)
        return error_result(err);
    struct candidate candidate = {.label = label_of(candidates, plugin, name), .choice.plugin = plugin};
    struct options *options = &candidate.choice.options;
    int status = options_init(options, plugin->schema, err);
    for (size_t i = 0; status == 0 && i < options->count; i++)
        status = set_option(&candidate, request, &options->values[i], &variant, err);
    if (status == 0 && candidates->count == MOST_CANDIDATES)
        status = error_set(err, E2BIG, "at most %d combinations of options can be compared", MOST_CANDIDATES);
    if (status < 0)
        error_prefix(err, "%s \"%s\"", plugin_kind_name(request->kind), plugin->descriptor.name);
    if (status < 0 || variant) {
        clear_candidate(&candidate);
        return status;
    }

    const struct option_value *size = options_find(options, "size");
    candidate.sized_in_hindsight =
        request->sweeps && strcmp(plugin->descriptor.name, "fixed") == 0 && size && !size->given;
    text_make_printable(candidate.label);
    candidates->items = xrealloc(candidates->items, candidates->count + 1, sizeof candidate);
    candidates->items[candidates->count++] = candidate;
    return 1;
}

static int check_setting(const struct candidates *candidates, const char *setting, struct error *err)
{
    if (!text_is_pair(setting))
        return error_set(err, EINVAL, "--set %s: write OPTION=VALUE", setting);
    autostrv struct strv names = {0};
    autofree char *key = xstrndup(setting, strcspn(setting, "="));
    for (size_t i = 0; i < candidates->count; i++) {
        const struct plugin *plugin = candidates->items[i].choice.plugin;
        if (setting_for(plugin, setting))
            return 0;
        for (const struct warmcell_option *option = plugin->schema; option->name; option++) {
            autofree char *name = strchr(key, '.') ? xformat("%s.%s", plugin->descriptor.name, option->name)
                                                   : xstrdup(option->name);
            if (!strv_contains(&names, name))
                strv_add(&names, name);
        }
    }
    autofree char *suggestion = text_suggest(key, strv_items(&names));
    if (candidates->count > 1)
        return error_set(err, EINVAL, "none of the estimators has an option \"%s\"%s", key, suggestion);
    const struct warmcell_plugin *only = &candidates->items->choice.plugin->descriptor;
    return error_set(err, EINVAL, "%s \"%s\" has no option \"%s\"%s", plugin_kind_name(only->kind),
                     only->name, key, suggestion);
}

int candidates_load(struct candidates *candidates, const struct candidate_request *request, struct error *err)
{
    for (size_t i = 0; i < request->names->count; i++) {
        int status = 1;
        for (size_t variant = 0; status > 0; variant++)
            status = add_variant(candidates, request, request->names->items[i], variant, err);
        if (status < 0)
            return status;
    }
    for (size_t i = 0; candidates->count && i < request->settings->count; i++)
        if (check_setting(candidates, request->settings->items[i], err) < 0)
            return error_result(err);
    return 0;
}

void candidates_clear(struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        clear_candidate(&candidates->items[i]);
    free(candidates->items);
}
