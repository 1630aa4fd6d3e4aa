/* JSON Lines: one object to a line. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "programs/sim/trace/reader.h"

/* Rows nearly always have the keys of the one before, so the columns are only sought when those change. */
static int find_columns(struct reader *reader, json_t *row, struct strv *keys, struct error *err)
{
    size_t same = 0;
    for (void *at = json_object_iter(row); at && same < keys->count;
         at = json_object_iter_next(row, at), same++)
        if (strcmp(json_object_iter_key(at), keys->items[same]) != 0)
            break;
    if (same && same == keys->count && same == json_object_size(row))
        return 0;
    strv_clear(keys);
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at))
        strv_add(keys, json_object_iter_key(at));
    return columns_find(&reader->columns, keys, reader->options, err);
}

static char *value_text(const json_t *value)
{
    if (!value || json_is_null(value))
        return NULL;
    if (!json_is_string(value))
        return json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    const char *text = json_string_value(value);
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length && text[length - 1] == ' ')
        length--;
    return xstrndup(text, length);
}

static int add_object(struct reader *reader, const char *line, struct strv *keys, struct error *err)
{
    json_error_t fault;
    json_auto_t *row = json_loads(line, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &fault);
    if (!row && json_error_code(&fault) == json_error_numeric_overflow) /* such as a 64-bit hash */
        row = json_loads(line, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &fault);
    bool is_array = line[strspn(line, " \t")] == '[';
    if (!json_is_object(row))
        return error_set(err, EINVAL, "JSON Lines has one whole object in each line%s%s",
                         is_array ? "; `jq -c '.[]'` makes that of an array" : ": ",
                         is_array ? "" : fault.text);
    if (find_columns(reader, row, keys, err) < 0)
        return error_result(err);

    char *values[ROLE_COUNT] = {0};
    for (int role = 0; role < ROLE_COUNT; role++)
        if (reader->columns.index[role] != NO_COLUMN)
            values[role] = value_text(json_object_get(row, keys->items[reader->columns.index[role]]));
    int status = row_add(reader, (const char *const *)values, err);
    for (int role = 0; role < ROLE_COUNT; role++)
        free(values[role]);
    return status;
}

int json_lines_read(struct reader *reader, struct error *err)
{
    autostrv struct strv keys = {0};
    for (;;) {
        const char *line = "";
        int status = reader_next(reader, &line, err);
        if (status <= 0)
            return status;
        if (add_object(reader, line, &keys, err) < 0)
            return error_result(err);
    }
}
