#include "programs/sim/trace/date.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "lib/base/clock.h"

#define DIGITS "0123456789"
#define ADVICE "; write it like 2024-03-01T12:00:00Z"

static const char not_a_time[] = "is neither a number nor a date and time like 2024-03-01T12:00:00Z";

static bool take_number(const char **at, int least, int most, int *value)
{
    int count = 0;
    for (*value = 0; count < most && isdigit((unsigned char)**at); count++)
        *value = *value * 10 + *(*at)++ - '0';
    return count >= least;
}

static bool take_one_of(const char **at, const char *characters)
{
    bool found = **at && strchr(characters, **at);
    *at += found;
    return found;
}

static bool take_word(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, " ");
    bool found = strncasecmp(start, word, strlen(word)) == 0;
    if (found)
        *at = start + strlen(word);
    return found;
}

static bool take_day(const char **at, struct tm *parts)
{
    if (!take_number(at, 4, 4, &parts->tm_year))
        return false;
    bool separated = take_one_of(at, "-/.");
    bool valid = take_number(at, separated ? 1 : 2, 2, &parts->tm_mon) &&
                 separated == take_one_of(at, "-/.") &&
                 take_number(at, separated ? 1 : 2, 2, &parts->tm_mday);
    parts->tm_year -= 1900;
    parts->tm_mon -= 1;
    return valid;
}

static bool take_time_of_day(const char **at, struct tm *parts, int64_t *fraction)
{
    if (!take_number(at, 1, 2, &parts->tm_hour))
        return false;
    bool separated = take_one_of(at, ":");
    if (!take_number(at, 2, 2, &parts->tm_min))
        return false;
    if (separated ? take_one_of(at, ":") : isdigit((unsigned char)**at)) {
        if (!take_number(at, 2, 2, &parts->tm_sec))
            return false;
        if (take_one_of(at, ".,")) {
            size_t count = strspn(*at, DIGITS);
            for (size_t i = 0; i < 7; i++)
                *fraction = *fraction * 10 + (i < count ? (*at)[i] - '0' : 0);
            *fraction = (*fraction + 5) / 10;
            *at += count;
        }
    }
    bool afternoon = take_word(at, "PM");
    if (!afternoon && !take_word(at, "AM"))
        return true;
    parts->tm_hour = parts->tm_hour > 12 ? 99 : parts->tm_hour % 12 + (afternoon ? 12 : 0);
    return true;
}

static bool take_zone(const char **at, struct date *date)
{
    date->zoned = take_word(at, "Z") || take_word(at, "UTC") || take_word(at, "GMT");
    bool east = take_word(at, "+");
    if (!east && !take_word(at, "-"))
        return !**at;
    int hours = 0;
    int minutes = 0;
    if (!take_number(at, 1, 2, &hours) ||
        ((take_one_of(at, ":") || isdigit((unsigned char)**at)) && !take_number(at, 2, 2, &minutes)))
        return false;
    date->zoned = true;
    date->utc -= (east ? 1 : -1) * (hours * HOUR + minutes * MINUTE);
    /* The zone's name may follow, as in "+0100 CET" and "+01:00[Europe/Paris]". */
    bool named = **at == '[' || (**at == ' ' && isupper((unsigned char)(*at)[1]));
    return hours < 24 && minutes < 60 && (!**at || named);
}

static const char *why_no_day(const char *text)
{
    const char *after = text + strspn(text, DIGITS);
    if (after == text || after - text > 2)
        return not_a_time;
    if (*after == ':')
        return "has no date" ADVICE;
    return *after && strchr("/.-", *after)
               ? "does not start with the year, so day and month could be mixed up" ADVICE
               : not_a_time;
}

const char *date_parse(const char *text, struct date *date)
{
    struct tm parts = {0};
    const char *at = text;
    *date = (struct date){0};
    if (!take_day(&at, &parts))
        return why_no_day(text);
    if (!*at)
        return "has no time of day" ADVICE;
    if (!take_one_of(&at, "Tt _"))
        return not_a_time;
    at += strspn(at, " ");
    if (!take_time_of_day(&at, &parts, &date->utc))
        return not_a_time;
    if (!take_zone(&at, date))
        return "does not end with a time zone like Z or +01:00; a zone's short name can mean several";

    struct tm day = {.tm_year = parts.tm_year, .tm_mon = parts.tm_mon, .tm_mday = parts.tm_mday};
    date->utc += (timegm(&day) + parts.tm_sec) * SECOND + parts.tm_hour * HOUR + parts.tm_min * MINUTE;
    bool exists = day.tm_mon == parts.tm_mon && day.tm_mday == parts.tm_mday && parts.tm_hour < 24 &&
                  parts.tm_min < 60 && parts.tm_sec <= 60;
    return exists ? NULL : "is not a date and time that exists";
}
