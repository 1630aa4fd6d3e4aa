#include "programs/sim/trace/columns.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "lib/base/text.h"

/* Names without case, spaces and punctuation. One of a higher rank wins. */
static const struct {
    enum role role;
    int rank;
    const char *names;
} known[] = {
    {ROLE_TIME, 3, " timestamp time ts datetime "},
    {ROLE_TIME, 2,
     " arrival arrivaltime arrivedat claimtime claimedat requesttime eventtime unixtime epoch "},
    {ROLE_TIME, 1, " t date when start starttime starttimestamp startedat created createdat "},
    {ROLE_DURATION, 1, " duration leaseduration "},
    {ROLE_LEAD_TIME, 1, " leadtime "},
    {ROLE_POOL, 1, " pool "},
    {ROLE_FORMAT, 1, " warmcellformat "},
};

enum {
    RANK_CHOSEN = 9
};

static const struct {
    const char *name;
    int64_t nanoseconds;
} units[] = {
    {"", 0},         {"utc", 0},          {"s", 1000000000}, {"sec", 1000000000}, {"seconds", 1000000000},
    {"ms", 1000000}, {"millis", 1000000}, {"us", 1000},      {"\u00b5s", 1000},   {"ns", 1}};

int64_t trace_time_unit(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (strcmp(name, units[i].name) == 0)
            return units[i].nanoseconds;
    return 0;
}

static char *plain(const char *name)
{
    char *result = xstrdup(name);
    char *out = result;
    for (; *name; name++)
        if (isalnum((unsigned char)*name) || !isascii(*name))
            *out++ = (char)tolower((unsigned char)*name);
    *out = '\0';
    return result;
}

/* The length of `name` without a last word that is a unit: "time_ms", "Time (ms)" or "timeMs". */
static size_t strip_unit(const char *name, int64_t *unit)
{
    for (size_t at = 1; name[0] && name[at]; at++) {
        bool new_word = strchr(" _-([", name[at]) ||
                        (isupper((unsigned char)name[at]) && islower((unsigned char)name[at - 1]));
        autofree char *word = new_word ? plain(name + at) : NULL;
        for (size_t i = 0; word && i < ARRAY_SIZE(units); i++)
            if (strcmp(word, units[i].name) == 0) {
                *unit = units[i].nanoseconds;
                return at;
            }
    }
    return strlen(name);
}

/* Returns the rank, or 0. */
static int classify(const char *name, const char *chosen, enum role *role, int64_t *unit)
{
    autofree char *stem = xstrndup(name, strlen(name) < 256 ? strip_unit(name, unit) : 0);
    *role = ROLE_TIME;
    if (chosen && strcasecmp(name, chosen) == 0)
        return RANK_CHOSEN + (strcmp(name, chosen) == 0);
    autofree char *letters = plain(stem);
    autofree char *word = xformat(" %s ", letters);
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (strstr(known[i].names, word) && !(chosen && known[i].role == ROLE_TIME)) {
            *role = known[i].role;
            return known[i].rank;
        }
    return 0;
}

struct columns columns_none(void)
{
    struct columns columns = {0};
    for (int role = 0; role < ROLE_COUNT; role++)
        columns.index[role] = NO_COLUMN;
    return columns;
}

int columns_find(struct columns *columns, const struct strv *names, const struct trace_options *options,
                 struct error *err)
{
    int best[ROLE_COUNT] = {0};
    const char *rival[ROLE_COUNT] = {0};
    *columns = columns_none();
    for (size_t i = 0; i < names->count; i++) {
        enum role role = ROLE_TIME;
        int64_t unit = 0;
        int rank = classify(names->items[i], options->time_column, &role, &unit);
        if (rank && rank == best[role])
            rival[role] = names->items[i];
        if (rank > best[role]) {
            best[role] = rank;
            rival[role] = NULL;
            columns->index[role] = (int)i;
            columns->unit[role] = unit;
        }
    }

    if (!best[ROLE_TIME]) {
        autofree char *all = text_join(strv_items(names));
        if (options->time_column)
            return error_set(err, ENOENT, "there is no column \"%s\" among: %.400s", options->time_column,
                             all);
        return error_set(err, ENOENT, "no column is named like a time; choose one with --time-column: %.400s",
                         all);
    }
    for (int role = 0; role < ROLE_COUNT; role++)
        if (rival[role])
            return error_set(err, EINVAL, "the columns \"%s\" and \"%s\" could be the same thing; %s",
                             names->items[columns->index[role]], rival[role],
                             role == ROLE_TIME ? "choose the time with --time-column" : "rename one");
    return 0;
}
