#include "programs/sim/trace/number.h"

#include <ctype.h>
#include <string.h>

#define DIGITS "0123456789"

static const __int128 most_digits = (__int128)LARGEST_TIME * LARGEST_TIME;

static const char *add_digits(const char *at, struct number *number, bool in_fraction)
{
    for (; isdigit((unsigned char)*at); at++) {
        bool fits = number->digits < most_digits;
        if (fits)
            number->digits = number->digits * 10 + (*at - '0');
        number->exponent += fits ? -in_fraction : !in_fraction;
    }
    return at;
}

/* The length of a separator of thousands at `at`, if three digits follow it. */
static size_t separator_at(const char *at)
{
    static const char *const separators[] = {",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; *at && i < ARRAY_SIZE(separators); i++) {
        size_t length = strlen(separators[i]);
        if (strncmp(at, separators[i], length) == 0 && strspn(at + length, DIGITS) == 3)
            return length;
    }
    return 0;
}

/* A point or a comma separates thousands only when another mark follows it. NULL for a group
 * that does not have three digits. */
static const char *add_groups(const char *at, struct number *number)
{
    const char *first = at;
    size_t length = separator_at(at);
    if (!length)
        return at;
    if (strchr(".,", *at) && !strpbrk(at + 1, ".,")) {
        number->mark = *at == ',' ? MARK_UNCLEAR_COMMA : MARK_UNCLEAR_POINT;
        return at;
    }
    number->mark = *at == ',' ? MARK_POINT : *at == '.' ? MARK_COMMA : MARK_NONE;
    while (separator_at(at) == length && memcmp(at, first, length) == 0)
        at = add_digits(at + length, number, false);
    return *at == *first ? NULL : at;
}

bool number_parse(const char *text, struct number *number)
{
    *number = (struct number){0};
    const char *start = text + (*text == '-' || *text == '+');
    const char *at = add_digits(start, number, false);
    bool any = at > start;
    if (any && at - start <= 3 && *start != '0' && !(at = add_groups(at, number)))
        return false;
    if (*at == '.' || *at == ',') {
        if (number->mark < MARK_UNCLEAR_POINT || strpbrk(at, "eE"))
            number->mark = *at == '.' ? MARK_POINT : MARK_COMMA;
        any |= isdigit((unsigned char)at[1]) != 0;
        at = add_digits(at + 1, number, true);
    }
    if (any && (*at == 'e' || *at == 'E')) {
        const char *digits = at + 1 + (at[1] == '-' || at[1] == '+');
        size_t count = strspn(digits, DIGITS);
        if (count < 1 || count > 3)
            return false;
        number->exponent += (int)strtol(at + 1, NULL, 10);
        at = digits + count;
    }
    if (*text == '-')
        number->digits = -number->digits;
    return any && !*at;
}

bool number_to_time(struct number number, int64_t unit, int64_t *time)
{
    __int128 value = number.digits < 0 ? -number.digits : number.digits;
    int exponent = number.exponent - 3;
    for (; unit > 1; unit /= 10)
        exponent++;
    for (; exponent > 0 && value <= LARGEST_TIME; exponent--)
        value *= 10;
    for (; exponent < 0 && value; exponent++)
        value = (value + (exponent == -1 ? 5 : 0)) / 10;
    *time = (int64_t)(number.digits < 0 ? -value : value);
    return value <= LARGEST_TIME;
}
