#include "core/config/group.h"

#include <string.h>

#include "lib/base/text.h"

int place_locate(const struct place *place, const config_setting_t *setting)
{
    unsigned line = setting ? config_setting_source_line(setting) : 0;
    return error_set(place->err, EINVAL, "%s:%u: %s%s", place->file, line ? line : 1, place->context,
                     place->err->text);
}

const config_setting_t *group_child(const config_setting_t *group, const char *name)
{
    return group ? config_setting_get_member(group, name) : NULL;
}

const config_setting_t *group_line_of(const config_setting_t *group, const char *name)
{
    const config_setting_t *member = group_child(group, name);
    return member ? member : group;
}

static bool is_among(const char *name, const char *const *names)
{
    for (; names && *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

static int read_strings(const config_setting_t *setting, struct option_value *value, struct error *err)
{
    bool valid = config_setting_is_array(setting) || config_setting_is_list(setting);
    for (int i = 0; valid && i < config_setting_length(setting); i++) {
        const char *text = config_setting_get_string_elem(setting, i);
        valid = text != NULL;
        if (valid)
            strv_add(&value->strings, text);
    }
    value->given = true;
    return valid ? 0 : error_set(err, EINVAL, "it must be a list of strings, like [ \"a\", \"b\" ]");
}

/* The setting as the text that option_set() takes, or NULL when its type does not suit the option. */
static char *as_text(const config_setting_t *setting, uint32_t type)
{
    bool has_unit = type == WARMCELL_OPTION_DURATION || type == WARMCELL_OPTION_SIZE;
    bool numeric = type == WARMCELL_OPTION_INTEGER || type == WARMCELL_OPTION_NUMBER || has_unit;
    switch (config_setting_type(setting)) {
    case CONFIG_TYPE_BOOL:
        return type == WARMCELL_OPTION_BOOL ? xstrdup(config_setting_get_bool(setting) ? "true" : "false")
                                            : NULL;
    case CONFIG_TYPE_INT:
    case CONFIG_TYPE_INT64:
        return numeric ? xformat("%lld", config_setting_get_int64(setting)) : NULL;
    case CONFIG_TYPE_FLOAT:
        return numeric ? xformat("%.16g", config_setting_get_float(setting)) : NULL;
    case CONFIG_TYPE_STRING:
        return type == WARMCELL_OPTION_STRING || has_unit ? xstrdup(config_setting_get_string(setting))
                                                          : NULL;
    default:
        return NULL;
    }
}

static int read_value(const config_setting_t *setting, struct option_value *value, struct error *err)
{
    if (value->option->type == WARMCELL_OPTION_STRINGS)
        return read_strings(setting, value, err);
    autofree char *text = as_text(setting, value->option->type);
    if (!text)
        return error_set(err, EINVAL, "it must be %s", option_type_hint(value->option->type));
    return option_set(value, text, err);
}

static int refuse_unknown(const struct place *place, const config_setting_t *setting,
                          const struct group_rules *rules)
{
    const char *name = config_setting_name(setting);
    autostrv struct strv names = {0};
    for (const struct warmcell_option *option = rules->schema; option->name; option++)
        strv_add(&names, option->name);
    strv_extend(&names, rules->others);
    autofree char *suggestion = text_suggest(name, strv_items(&names));
    return place_refuse(place, setting, "%s \"%s\"%s", rules->label, name, suggestion);
}

int group_read(const struct place *place, const config_setting_t *group, const struct group_rules *rules,
               struct options *values)
{
    if (options_init(values, rules->schema, place->err) < 0)
        return place_locate(place, group);
    if (group && !config_setting_is_group(group))
        return place_refuse(place, group, "\"%s\" must be a group, like { name = value; }",
                            config_setting_name(group));

    for (int i = 0; group && i < config_setting_length(group); i++) {
        const config_setting_t *setting = config_setting_get_elem(group, (unsigned)i);
        const char *name = config_setting_name(setting);
        if (is_among(name, rules->others))
            continue;
        struct option_value *value = options_find(values, name);
        if (!value)
            return refuse_unknown(place, setting, rules);
        if (read_value(setting, value, place->err) < 0)
            return place_refuse(place, setting, "%s: %s", name, place->err->text);
    }

    for (size_t i = 0; i < values->count; i++) {
        const struct warmcell_option *option = values->values[i].option;
        if ((option->flags & WARMCELL_OPTION_REQUIRED) && !values->values[i].given)
            return place_refuse(place, group, "\"%s\" is required: %s", option->name, option->help);
    }
    return 0;
}
