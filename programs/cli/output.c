#include "programs/cli/output.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

void print_table(const struct strv *cells, size_t columns)
{
    autofree size_t *widths = xcalloc(columns, sizeof *widths);
    for (size_t i = 0; i < cells->count; i++) {
        text_make_printable(cells->items[i]);
        widths[i % columns] = MAX(widths[i % columns], strlen(cells->items[i]));
    }
    for (size_t i = 0; i < cells->count; i++)
        if (i % columns == columns - 1)
            printf("%s\n", cells->items[i]);
        else
            printf("%-*s  ", (int)widths[i % columns], cells->items[i]);
}

void print_json(json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    putchar('\n');
    json_decref(document);
}

json_t *json_text(const char *text)
{
    if (text_is_empty(text))
        return json_null();
    autofree char *copy = xstrdup(text);
    text_make_printable(copy);
    return json_string(copy);
}

json_t *json_bytes(const char *data, size_t length)
{
    autofree char *text = xmalloc(3 * length + 1);
    char *end = text;
    for (size_t at = 0, size = 0; at < length; at += size ? size : 1) {
        size = text_character(data + at, length - at, &(uint32_t){0});
        end = size ? mempcpy(end, data + at, size) : stpcpy(end, "\xef\xbf\xbd");
    }
    return json_stringn(text, (size_t)(end - text));
}

json_t *json_texts(const char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_text(texts[i]));
    return array;
}

json_t *json_time(int64_t utc)
{
    return utc ? json_string(clock_format_utc(utc).text) : json_null();
}
