/* One row's values, whatever the file's format, become one claim. */
#include <string.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "programs/sim/trace/date.h"
#include "programs/sim/trace/reader.h"

#define NEWEST_FORMAT "1"

enum {
    MOST_POOLS_NAMED = 20
};

static const int64_t one_second = 1000000000;

bool looks_like_time(const char *text)
{
    struct number number;
    struct date date;
    return number_parse(text, &number) || !date_parse(text, &date);
}

static int read_number(struct reader *reader, enum role role, const char *text, struct number number,
                       int64_t *time, struct error *err)
{
    size_t *marks = reader->marks[role];
    if (!marks[number.mark])
        marks[number.mark] = reader->line;
    size_t comma = marks[MARK_COMMA] ? marks[MARK_COMMA] : marks[MARK_UNCLEAR_COMMA];
    size_t point = marks[MARK_POINT] ? marks[MARK_POINT] : marks[MARK_UNCLEAR_POINT];
    if (point && comma)
        return error_set(err, EINVAL,
                         "\"%.60s\": line %zu has a decimal point and line %zu a decimal comma, so one may "
                         "separate thousands; write numbers one way, without separators",
                         text, point, comma);

    /* --time-unit is for the time, and for other columns that do not name their own. */
    int64_t chosen = reader->columns.index[ROLE_FORMAT] == NO_COLUMN ? reader->options->time_unit : 0;
    int64_t named = reader->columns.unit[role];
    int64_t unit = named && !(chosen && role == ROLE_TIME) ? named : chosen ? chosen : one_second;
    if (!number_to_time(number, unit, time))
        return error_set(err, EINVAL,
                         "\"%.60s\" is too large; if it is in ms, us or ns, say so with --time-unit", text);
    return 0;
}

static int read_time(struct reader *reader, const char *text, int64_t *time, struct error *err)
{
    static const char *const forms[] = {[FORM_NUMBER] = "a number",
                                        [FORM_DATE] = "a date with no time zone",
                                        [FORM_ZONED_DATE] = "a date with a time zone"};
    if (text_is_empty(text))
        return error_set(err, EINVAL, "this row has no time");
    struct number number;
    struct date date = {0};
    bool is_number = number_parse(text, &number);
    const char *fault = is_number ? NULL : date_parse(text, &date);
    if (fault)
        return error_set(err, EINVAL, "the time \"%.60s\" %s", text, fault);

    enum time_form form = is_number ? FORM_NUMBER : date.zoned ? FORM_ZONED_DATE : FORM_DATE;
    for (enum time_form other = 0; other < FORM_COUNT; other++)
        if (other != form && reader->forms[other])
            return error_set(err, EINVAL,
                             "the time \"%.60s\" is %s, but line %zu has %s; write all times one way", text,
                             forms[form], reader->forms[other], forms[other]);
    if (!reader->forms[form])
        reader->forms[form] = reader->line;
    *time = date.utc;
    return is_number ? read_number(reader, ROLE_TIME, text, number, time, err) : 0;
}

static int read_length(struct reader *reader, enum role role, const char *text, int64_t *length,
                       struct error *err)
{
    const char *what = role == ROLE_DURATION ? "duration" : "lead time";
    struct number number;
    *length = NO_DURATION;
    if (text_is_empty(text))
        return 0;
    if (!number_parse(text, &number))
        return parse_duration(text, length, err) < 0 ? error_wrap(err, "the %s", what) : 0;
    if (number.digits < 0)
        return error_set(err, EINVAL, "the %s \"%.60s\" is negative", what, text);
    return read_number(reader, role, text, number, length, err);
}

static bool is_wanted(struct reader *reader, const char *pool)
{
    if (reader->columns.index[ROLE_POOL] == NO_COLUMN && !reader->trace->names_pools)
        return true;
    if (!reader->trace->names_pools && reader->options->pool) { /* JSON rows so far had no such key */
        struct trace *trace = reader->trace;
        reader->other_pools_rows += trace->claims.count;
        trace->claims.count = trace->durations.count = trace->lead_times.count = 0;
    }
    reader->trace->names_pools = true;
    pool = pool ? pool : "";
    if (reader->pools.count < MOST_POOLS_NAMED && !strv_contains(&reader->pools, pool))
        strv_add(&reader->pools, pool);
    bool wanted = !reader->options->pool || strcmp(pool, reader->options->pool) == 0;
    reader->other_pools_rows += !wanted;
    return wanted;
}

int row_add(struct reader *reader, const char *const values[ROLE_COUNT], struct error *err)
{
    const char *format = values[ROLE_FORMAT] ? values[ROLE_FORMAT] : "";
    if (reader->columns.index[ROLE_FORMAT] != NO_COLUMN && strcmp(format, NEWEST_FORMAT) != 0)
        return *format ? error_set(err, EINVAL,
                                   "this row was recorded in format %.20s, and this warmcell reads up to "
                                   "format " NEWEST_FORMAT "; use a later warmcell",
                                   format)
                       : error_set(err, EINVAL, "this row of a recording is cut short");
    int64_t time = 0;
    int64_t duration = 0;
    int64_t lead_time = 0;
    if (read_time(reader, values[ROLE_TIME], &time, err) < 0 ||
        read_length(reader, ROLE_DURATION, values[ROLE_DURATION], &duration, err) < 0 ||
        read_length(reader, ROLE_LEAD_TIME, values[ROLE_LEAD_TIME], &lead_time, err) < 0)
        return error_result(err);
    if (!is_wanted(reader, values[ROLE_POOL]))
        return 0;

    struct trace *trace = reader->trace;
    if (trace->claims.count == MAX_CLAIMS)
        return error_set(err, E2BIG, "a trace is limited to %d claims", MAX_CLAIMS);
    if (duration != NO_DURATION || trace->durations.count) {
        while (trace->durations.count < trace->claims.count)
            times_add(&trace->durations, NO_DURATION);
        times_add(&trace->durations, duration);
    }
    if (lead_time != NO_DURATION)
        times_add(&trace->lead_times, lead_time);
    times_add(&trace->claims, time);
    return 0;
}

/* The first line with a mark that no other number of its column explains, or 0. Semicolons come with decimal
 * commas, so there it is a point among whole numbers that is in doubt. */
static size_t unclear_line(const struct reader *reader, const size_t *marks)
{
    if (reader->comma_is_decimal)
        return marks[MARK_NONE] && !marks[MARK_POINT] ? marks[MARK_UNCLEAR_POINT] : 0;
    return marks[MARK_COMMA] ? 0 : marks[MARK_UNCLEAR_COMMA];
}

int rows_check(struct reader *reader, struct error *err)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        reader->line = unclear_line(reader, reader->marks[role]);
        if (reader->line)
            return error_set(err, EINVAL, "the %s",
                             reader->comma_is_decimal
                                 ? "point in this number could mark decimals or thousands; write it with a "
                                   "decimal comma, or without separators"
                                 : "comma in this number could mark decimals or thousands; write it with a "
                                   "decimal point, or without separators");
    }
    if (reader->trace->claims.count)
        return 0;
    autofree char *suggestion =
        reader->other_pools_rows ? text_suggest(reader->options->pool, strv_items(&reader->pools)) : NULL;
    return suggestion
               ? error_set(err, EINVAL, "it has no claim of pool \"%s\"%s", reader->options->pool, suggestion)
               : error_set(err, EINVAL, "it has no claims");
}
