#include "lib/base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_is_empty(const char *text)
{
    return !text || !*text;
}

bool text_is_pair(const char *text)
{
    return text[0] != '=' && strchr(text, '=');
}

size_t text_character(const char *text, size_t left, uint32_t *point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > left)
        return 0;

    *point &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < smallest[length] || *point > 0x10ffff || surrogate ? 0 : length;
}

/* The length of the character at `text`, or 0 when it is malformed, a control character or the end. */
static size_t printable_length(const char *text)
{
    uint32_t point = 0;
    size_t length = text_character(text, SIZE_MAX, &point);
    bool ends_a_line = point == 0x2028 || point == 0x2029; /* for many readers of logs */
    return point < 0x20 || (point >= 0x7f && point < 0xa0) || ends_a_line ? 0 : length;
}

bool text_is_printable(const char *text)
{
    for (size_t length = 0; (length = printable_length(text)) > 0;)
        text += length;
    return !*text;
}

void text_make_printable(char *text)
{
    while (*text) {
        size_t length = printable_length(text);
        if (!length)
            *text = strchr("\n\r\t", *text) ? ' ' : '?';
        text += length ? length : 1;
    }
}

char *text_join(const char *const *names)
{
    size_t size = 1;
    for (size_t i = 0; names[i]; i++)
        size += strlen(names[i]) + strlen(", ");
    char *joined = xcalloc(size, 1);
    char *end = joined;
    for (size_t i = 0; names[i]; i++)
        end = stpcpy(stpcpy(end, i ? ", " : ""), names[i]);
    return joined;
}

/* Edit distance, ignoring case. */
static size_t distance(const char *from, const char *to)
{
    size_t length = strlen(to);
    autofree size_t *row = xcalloc(length + 1, sizeof *row);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; from[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace =
                diagonal + (tolower((unsigned char)from[i]) != tolower((unsigned char)to[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

char *text_suggest(const char *name, const char *const *names)
{
    const char *nearest = NULL;
    size_t best = SIZE_MAX;
    for (size_t i = 0; names[i]; i++) {
        bool contained = *name && (strcasestr(names[i], name) || strcasestr(name, names[i]));
        size_t edits = distance(name, names[i]);
        if (edits < best && (contained || edits <= MAX(2, strlen(name) / 2))) {
            best = edits;
            nearest = names[i];
        }
    }
    if (nearest)
        return xformat("; did you mean \"%s\"?", nearest);
    autofree char *all = text_join(names);
    return names[0] ? xformat("; choose from: %s", all) : xstrdup("; there are none");
}
