#include "lib/base/units.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/clock.h"

/* Far beyond any real use, and low enough that adding a few such values cannot overflow. */
static const double largest = 1e18;

struct unit {
    const char *name;
    int64_t scale;
};

/* Largest first. */
static const struct unit durations[] = {{"d", DAY},    {"h", HOUR},         {"m", MINUTE},
                                        {"s", SECOND}, {"ms", MILLISECOND}, {"us", 1}};
static const struct unit sizes[] = {{"T", 1024 * GIB}, {"G", GIB}, {"M", MIB}, {"K", KIB}, {"B", 1}};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* Digits with an optional fraction. Unlike strtod: no sign, exponent, "inf" or locale. */
static bool scan_number(const char **cursor, double *value)
{
    const char *at = *cursor;
    double digits = 0;
    double divisor = 1;
    int count = 0;
    for (; isdigit((unsigned char)*at); at++, count++)
        digits = digits * 10 + (*at - '0');
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++, count++) {
            digits = digits * 10 + (*at - '0');
            divisor *= 10;
        }
    *value = digits / divisor;
    *cursor = skip_spaces(at);
    return count > 0;
}

static int64_t scan_duration_unit(const char **cursor)
{
    size_t length = 0;
    while (isalpha((unsigned char)(*cursor)[length]))
        length++;
    for (size_t i = 0; i < ARRAY_SIZE(durations); i++)
        if (strlen(durations[i].name) == length && strncmp(*cursor, durations[i].name, length) == 0) {
            *cursor = skip_spaces(*cursor + length);
            return durations[i].scale;
        }
    return 0;
}

static int finish(const char *text, double value, int64_t *result, struct error *err)
{
    if (!(value <= largest))
        return error_set(err, EINVAL, "\"%s\" is too large", text);
    int64_t whole = (int64_t)value;
    *result = whole + (value - (double)whole >= 0.5 || (whole == 0 && value > 0));
    return 0;
}

int parse_duration(const char *text, int64_t *microseconds, struct error *err)
{
    const char *at = skip_spaces(text);
    double total = 0;
    bool first = true;
    do {
        double number = 0;
        int64_t scale = 0;
        if (scan_number(&at, &number))
            scale = first && !*at ? SECOND : scan_duration_unit(&at);
        if (!scale)
            return error_set(err, EINVAL, "\"%s\" is not a duration; write one like 500ms, 30s, 10m or 1h30m",
                             text);
        total += number * (double)scale;
        first = false;
    } while (*at);
    return finish(text, total, microseconds, err);
}

int parse_size(const char *text, int64_t *bytes, struct error *err)
{
    const char *at = skip_spaces(text);
    double number = 0;
    bool valid = scan_number(&at, &number);
    for (size_t i = 0; valid && i < ARRAY_SIZE(sizes); i++)
        if (toupper((unsigned char)*at) == sizes[i].name[0]) {
            number *= (double)sizes[i].scale;
            at++;
            at += sizes[i].scale > 1 && tolower((unsigned char)*at) == 'i';
            at += sizes[i].scale > 1 && tolower((unsigned char)*at) == 'b';
            break;
        }
    if (!valid || *skip_spaces(at))
        return error_set(err, EINVAL, "\"%s\" is not a size; write one like 64K, 512M or 1.5G", text);
    return finish(text, number, bytes, err);
}

static struct unit_text format_in(const struct unit *units, size_t count, int64_t value)
{
    size_t i = 0;
    while (i + 1 < count && value < units[i].scale)
        i++;
    struct unit_text result;
    snprintf(result.text, sizeof result.text, "%.4g%s", (double)value / (double)units[i].scale,
             units[i].name);
    return result;
}

struct unit_text format_duration(int64_t microseconds)
{
    return microseconds ? format_in(durations, ARRAY_SIZE(durations), microseconds)
                        : (struct unit_text){"0s"};
}

struct unit_text format_size(int64_t bytes)
{
    return format_in(sizes, ARRAY_SIZE(sizes), bytes);
}
