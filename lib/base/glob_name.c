#include "lib/base/glob_name.h"

#include <string.h>

/* Each pair of bytes is a range. No name has a NUL. */
static const char *const classes[][2] = {
    {"alnum", "09AZaz"},   {"alpha", "AZaz"},   {"blank", "\t\t  "}, {"cntrl", "\x01\x1f\x7f\x7f"},
    {"digit", "09"},       {"graph", "!~"},     {"lower", "az"},     {"print", " ~"},
    {"punct", "!/:@[`{~"}, {"space", "\t\r  "}, {"upper", "AZ"},     {"xdigit", "09AFaf"},
};

static bool is_end(char byte)
{
    return !byte || byte == '/';
}

/* The length of the "[:letters:]" that starts here, or 0. */
static size_t class_length(const char *at)
{
    if (at[0] != '[' || at[1] != ':')
        return 0;
    size_t letters = strspn(at + 2, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return at[2 + letters] == ':' && at[3 + letters] == ']' ? letters + 4 : 0;
}

static const char *class_ranges(const char *at, size_t length)
{
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (strlen(classes[i][0]) == length - 4 && memcmp(classes[i][0], at + 2, length - 4) == 0)
            return classes[i][1];
    return NULL;
}

int glob_check_classes(const char *glob, struct error *err)
{
    for (const char *at = glob; *at; at++) {
        size_t length = class_length(at);
        if (length && !class_ranges(at, length))
            return error_set(err, EINVAL, "a glob has no class %.*s", (int)length, at);
    }
    return 0;
}

/* One byte, which a backslash makes plain. */
static unsigned char take_byte(const char **at)
{
    *at += **at == '\\' && !is_end((*at)[1]);
    return (unsigned char)*(*at)++;
}

/* In a set, POSIX also writes one as [.x.] or [=x=]. */
static unsigned char take_member(const char **at)
{
    const char *text = *at;
    if (text[0] != '[' || (text[1] != '.' && text[1] != '=') || is_end(text[2]) || text[3] != text[1] ||
        text[4] != ']')
        return take_byte(at);
    *at += 5;
    return (unsigned char)text[2];
}

/* Passes over a class, a range or a member, and says whether the byte is in it. */
static bool take_item(const char **at, unsigned char byte)
{
    size_t length = class_length(*at);
    if (length) {
        bool is_in = false;
        for (const char *range = class_ranges(*at, length); range && *range; range += 2)
            is_in |= range[0] <= byte && byte <= range[1];
        *at += length;
        return is_in;
    }
    unsigned char low = take_member(at);
    if (**at != '-' || (*at)[1] == ']' || is_end((*at)[1]))
        return byte == low;
    ++*at;
    unsigned char high = take_member(at);
    return low <= byte && byte <= high;
}

/* Passes over what stands for one byte, and says whether it matches. A "[" that is not closed is plain. */
static bool take_one(const char **pattern, unsigned char byte)
{
    if (**pattern == '?') {
        ++*pattern;
        return true;
    }
    if (**pattern != '[')
        return take_byte(pattern) == byte;
    const char *at = *pattern + 1;
    bool is_negated = *at == '!' || *at == '^';
    at += is_negated;
    bool is_in = false;
    for (const char *first = at; !is_end(*at) && (*at != ']' || at == first);)
        is_in |= take_item(&at, byte);
    if (is_end(*at))
        return take_byte(pattern) == byte;
    *pattern = at + 1;
    return is_in != is_negated;
}

/* After a mismatch only the latest * takes one more byte, so the time is never exponential. */
bool glob_name_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL;
    const char *resume = NULL;
    while (!is_end(*name)) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (!is_end(*pattern) && take_one(&pattern, (unsigned char)*name)) {
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resume;
        } else {
            return false;
        }
    }
    return is_end(pattern[strspn(pattern, "*")]);
}
