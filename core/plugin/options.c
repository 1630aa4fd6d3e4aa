#include "core/plugin/options.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

static const struct {
    const char *name;
    const char *hint;
} types[] = {
    [WARMCELL_OPTION_BOOL] = {"bool", "true or false, without quotes"},
    [WARMCELL_OPTION_INTEGER] = {"integer", "a whole number, without quotes"},
    [WARMCELL_OPTION_NUMBER] = {"number", "a number, without quotes"},
    [WARMCELL_OPTION_DURATION] = {"duration", "a duration, like \"30s\""},
    [WARMCELL_OPTION_SIZE] = {"size", "a size, like \"512M\""},
    [WARMCELL_OPTION_STRING] = {"string", "a string in double quotes"},
    [WARMCELL_OPTION_STRINGS] = {"strings", "a list of strings"},
};

const char *option_type_name(uint32_t type)
{
    return type < ARRAY_SIZE(types) ? types[type].name : NULL;
}

const char *option_type_hint(uint32_t type)
{
    return types[type].hint;
}

bool option_has_range(const struct warmcell_option *option)
{
    return option->minimum != 0 || option->maximum != 0;
}

struct unit_text option_format_bound(const struct warmcell_option *option, double bound)
{
    if (option->type == WARMCELL_OPTION_DURATION && fabs(bound) < 9e18)
        return format_duration((int64_t)bound);
    if (option->type == WARMCELL_OPTION_SIZE && fabs(bound) < 9e18)
        return format_size((int64_t)bound);
    struct unit_text result;
    snprintf(result.text, sizeof result.text, "%.12g", bound);
    return result;
}

static int parse_number(struct option_value *value, const char *text, struct error *err)
{
    uint32_t type = value->option->type;
    char *end = NULL;
    errno = 0;
    if (type == WARMCELL_OPTION_NUMBER)
        value->number = strtod(text, &end);
    else
        value->integer = strtoll(text, &end, 10);
    if (end == text || *end || errno || !isfinite(value->number))
        return error_set(err, EINVAL, "%s is not %s", text,
                         type == WARMCELL_OPTION_NUMBER ? "a number" : "a whole number");
    return 0;
}

static int parse_string(struct option_value *value, const char *text, struct error *err)
{
    const char *const *choice = value->option->choices;
    while (choice && *choice && strcmp(*choice, text) != 0)
        choice++;
    if (choice && !*choice) {
        autofree char *suggestion = text_suggest(text, value->option->choices);
        return error_set(err, EINVAL, "\"%s\" is not a choice%s", text, suggestion);
    }
    free(value->string);
    value->string = xstrdup(text);
    return 0;
}

static int parse_quantity(struct option_value *value, const char *text, struct error *err)
{
    switch (value->option->type) {
    case WARMCELL_OPTION_DURATION:
        return parse_duration(text, &value->integer, err);
    case WARMCELL_OPTION_SIZE:
        return parse_size(text, &value->integer, err);
    case WARMCELL_OPTION_BOOL:
        value->integer = strcmp(text, "true") == 0;
        return value->integer || strcmp(text, "false") == 0
                   ? 0
                   : error_set(err, EINVAL, "it must be true or false");
    default:
        return parse_number(value, text, err);
    }
}

int option_set(struct option_value *value, const char *text, struct error *err)
{
    const struct warmcell_option *option = value->option;
    value->given = true;
    if (option->type == WARMCELL_OPTION_STRING)
        return parse_string(value, text, err);
    if (option->type == WARMCELL_OPTION_STRINGS) {
        strv_add(&value->strings, text);
        return 0;
    }

    if (parse_quantity(value, text, err) < 0)
        return error_result(err);
    if (option->type != WARMCELL_OPTION_NUMBER)
        value->number = (double)value->integer;
    if (option_has_range(option) && !(value->number >= option->minimum && value->number <= option->maximum))
        return error_set(err, EINVAL, "%s is out of range; it must be from %s to %s", text,
                         option_format_bound(option, option->minimum).text,
                         option_format_bound(option, option->maximum).text);
    return 0;
}

int options_init(struct options *options, const struct warmcell_option *schema, struct error *err)
{
    size_t count = 0;
    while (schema[count].name)
        count++;
    *options = (struct options){.values = xcalloc(count, sizeof *options->values), .count = count};

    for (size_t i = 0; i < count; i++) {
        const struct warmcell_option *option = &schema[i];
        struct option_value *value = &options->values[i];
        value->option = option;
        if (!option_type_name(option->type))
            return error_set(err, EINVAL, "option \"%s\" has the unknown type %u", option->name,
                             option->type);
        if (option->default_value && option->type != WARMCELL_OPTION_STRINGS &&
            option_set(value, option->default_value, err) < 0)
            return error_wrap(err, "the default of option \"%s\"", option->name);
        value->given = false;
    }
    return 0;
}

void options_clear(struct options *options)
{
    for (size_t i = 0; i < options->count; i++) {
        free(options->values[i].string);
        strv_clear(&options->values[i].strings);
    }
    free(options->values);
    *options = (struct options){0};
}

struct option_value *options_find(const struct options *options, const char *name)
{
    for (size_t i = 0; i < options->count; i++)
        if (strcmp(options->values[i].option->name, name) == 0)
            return &options->values[i];
    return NULL;
}

const struct option_value *options_get(const struct options *options, const char *name)
{
    static const struct option_value empty;
    const struct option_value *value = options_find(options, name);
    return value ? value : &empty;
}

char *options_suggest(const struct options *options, const char *name)
{
    autostrv struct strv names = {0};
    for (size_t i = 0; i < options->count; i++)
        strv_add(&names, options->values[i].option->name);
    return text_suggest(name, strv_items(&names));
}
