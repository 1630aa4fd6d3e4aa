#include "programs/mcp/tools.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"

enum {
    LARGEST_COUNT = 1000000000
};

static const struct tool *const tools[] = {&tool_run_command, &tool_read_file,  &tool_write_file,
                                           &tool_edit_file,   &tool_list_files, &tool_find_files,
                                           &tool_grep};

static const struct {
    const char *schema;
    const char *expected;
} types[] = {
    [PARAMETER_TEXT] = {"string", "a string with no NUL"},
    [PARAMETER_CONTENT] = {"string", "a string"},
    [PARAMETER_COUNT] = {"integer", "a whole number from 1"},
    [PARAMETER_FLAG] = {"boolean", "true or false"},
};

const struct tool *tool_find(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_SIZE(tools); i++)
        if (strcmp(tools[i]->name, name) == 0)
            return tools[i];
    return NULL;
}

static json_t *describe(const struct tool *tool)
{
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        json_object_set_new(properties, parameter->name,
                            json_pack("{ss ss so*}", "type", types[parameter->type].schema, "description",
                                      parameter->description, "minimum",
                                      parameter->type == PARAMETER_COUNT ? json_integer(1) : NULL));
        if (parameter->required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{ss ss s{ss so so sb} s{sb}}", "name", tool->name, "description", tool->description,
                     "inputSchema", "type", "object", "properties", properties, "required", required,
                     "additionalProperties", false, "annotations", "readOnlyHint", tool->read_only);
}

json_t *tools_describe(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        json_array_append_new(list, describe(tools[i]));
    return list;
}

int call_refuse(struct tool_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->error.message, sizeof call->error.message, format, arguments);
    va_end(arguments);
    return call->error.code = WARMCELL_ERROR_INVALID;
}

static bool has_type(const json_t *value, enum parameter_type type)
{
    double number = json_number_value(value);
    if (type == PARAMETER_COUNT)
        return number >= 1 && number <= LARGEST_COUNT && number == (double)(int64_t)number;
    if (type == PARAMETER_FLAG)
        return json_is_boolean(value);
    return json_is_string(value) &&
           (type == PARAMETER_CONTENT || strlen(json_string_value(value)) == json_string_length(value));
}

int tool_check_arguments(const struct tool *tool, struct tool_call *call)
{
    if (call->arguments && !json_is_object(call->arguments) && !json_is_null(call->arguments))
        return call_refuse(call, "the arguments must be an object");
    autostrv struct strv names = {0};
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++)
        strv_add(&names, parameter->name);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(call->arguments, name, value)
    {
        autofree char *suggestion =
            strv_contains(&names, name) ? NULL : text_suggest(name, strv_items(&names));
        if (suggestion)
            return call_refuse(call, "%s has no argument \"%.100s\"%s", tool->name, name, suggestion);
    }

    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        value = json_object_get(call->arguments, parameter->name);
        if ((parameter->required || (value && !json_is_null(value))) && !has_type(value, parameter->type))
            return call_refuse(call, "%s needs \"%s\" to be %s", tool->name, parameter->name,
                               types[parameter->type].expected);
    }
    return 0;
}

const char *call_text(const struct tool_call *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

int64_t call_count(const struct tool_call *call, const char *name, int64_t otherwise)
{
    const json_t *value = json_object_get(call->arguments, name);
    return json_is_number(value) ? (int64_t)json_number_value(value) : otherwise;
}

bool call_flag(const struct tool_call *call, const char *name)
{
    return json_is_true(json_object_get(call->arguments, name));
}

static int64_t count_newlines(const char *text, const char *end)
{
    int64_t count = 0;
    for (; (text = memchr(text, '\n', (size_t)(end - text))); text++)
        count++;
    return count;
}

/* A line that is itself too long is cut inside. */
void call_write_lines(struct tool_call *call, const char *text, size_t length, const char *unit,
                      int64_t first, const char *advice)
{
    if (length <= RESULT_BYTES) {
        fwrite(text, 1, length, call->text);
        return;
    }
    const size_t half = RESULT_BYTES / 2;
    const char *end = text + length;
    const char *newline = memrchr(text, '\n', half);
    const char *head_end = newline ? newline + 1 : text + half;
    newline = memchr(end - half, '\n', half - 1);
    const char *tail = newline ? newline + 1 : end - half;

    if (head_end[-1] != '\n' || tail[-1] != '\n')
        advice = "a line is too long to show, so use run_command";
    int64_t from = first + count_newlines(text, head_end);
    fwrite(text, 1, (size_t)(head_end - text), call->text);
    fprintf(call->text, "%s[... %td bytes cut, in %s %" PRId64 " to %" PRId64 "; %s ...]\n",
            head_end[-1] == '\n' ? "" : "\n", tail - head_end, unit, from,
            from + count_newlines(head_end, tail - 1), advice);
    fwrite(tail, 1, (size_t)(end - tail), call->text);
}
