/* Reads a trace from start to end, and puts its claims in order. */
#include <string.h>
#include <warmcell/estimator.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "programs/sim/trace/reader.h"

enum {
    LINES_TO_FIND_THE_HEADER = 64
};

/* A number is taken as a Unix time when it falls in the years from 2001 to 2100. */
static const int64_t earliest_unix_time = 978307200 * SECOND;
static const int64_t latest_unix_time = 4102444800 * SECOND;

bool line_is_empty_or_comment(const char *line)
{
    return line[0] == '#' || line_is_blank(line);
}

/* "#7,2024-03-01 12:00" is a row that starts with a hash sign, and so is a spreadsheet's "#N/A". */
static bool is_comment(const char *line)
{
    return line[0] == '#' && (line[1] == ' ' || !line[1]);
}

int reader_next(struct reader *reader, const char **line, struct error *err)
{
    for (;;) {
        int status = lines_next(&reader->lines, line, err);
        reader->line = reader->lines.number;
        if (status <= 0)
            return status;
        if (text_after(*line, "\ufeff")) /* where files were joined */
            *line = text_after(*line, "\ufeff");
        if (is_comment(*line))
            reader->comments++;
        else if (!line_is_blank(*line))
            return 1;
    }
}

static bool is_json(const struct strv *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *start = lines->items[i] + strspn(lines->items[i], " \t");
        if (line_is_empty_or_comment(start))
            continue;
        /* Or below a line that is not JSON, so that the error is about that line. */
        const char *next = i + 1 < lines->count ? lines->items[i + 1] : "";
        return start[0] == '{' || text_after(start, "[{") || strcmp(start, "[") == 0 ||
               (text_after(next, "{\"") && !strpbrk(start, "\t;|"));
    }
    return false;
}

static int read_claims(struct reader *reader, const char *path, struct error *err)
{
    if (lines_open(&reader->lines, path, err) < 0 ||
        lines_look_ahead(&reader->lines, LINES_TO_FIND_THE_HEADER, err) < 0) {
        reader->line = reader->lines.number;
        return error_result(err);
    }
    if ((is_json(&reader->lines.ahead) ? json_lines_read : table_read)(reader, err) < 0)
        return error_result(err);
    return rows_check(reader, err);
}

struct pair {
    int64_t time;
    int64_t duration;
};

/* Also by duration, so that the order of the rows cannot show in a result. */
static int by_time_and_duration(const void *left, const void *right)
{
    int order = by_time(left, right);
    return order ? order
                 : by_time(&((const struct pair *)left)->duration, &((const struct pair *)right)->duration);
}

static void sort_claims(struct trace *trace)
{
    int64_t *times = trace->claims.items;
    int64_t *durations = trace->durations.count ? trace->durations.items : NULL;
    size_t count = trace->claims.count;
    size_t sorted = 1;
    while (sorted < count && (times[sorted - 1] < times[sorted] ||
                              (times[sorted - 1] == times[sorted] &&
                               (!durations || durations[sorted - 1] <= durations[sorted]))))
        sorted++;
    if (sorted == count)
        return;
    if (!durations) {
        times_sort(&trace->claims);
        return;
    }
    autofree struct pair *pairs = xcalloc(count, sizeof *pairs);
    for (size_t i = 0; i < count; i++)
        pairs[i] = (struct pair){times[i], durations[i]};
    qsort(pairs, count, sizeof *pairs, by_time_and_duration);
    for (size_t i = 0; i < count; i++) {
        times[i] = pairs[i].time;
        durations[i] = pairs[i].duration;
    }
}

static void finish(const struct reader *reader)
{
    struct trace *trace = reader->trace;
    sort_claims(trace);
    times_sort(&trace->lead_times);
    int64_t first = trace->claims.items[0];
    for (size_t i = 0; i < trace->claims.count; i++)
        trace->claims.items[i] -= first;
    bool dated = !reader->forms[FORM_NUMBER] || (first >= earliest_unix_time && first < latest_unix_time);
    trace->utc_at_zero = dated ? first : WARMCELL_UNKNOWN_TIME;

    autofree char *pools = text_join(strv_items(&reader->pools));
    if (reader->comments)
        log_info("%s: passed over %zu comment%s among the rows", trace->name, reader->comments,
                 reader->comments == 1 ? "" : "s");
    if (reader->other_pools_rows)
        log_info("%s: left out %zu claims of other pools", trace->name, reader->other_pools_rows);
    else if (reader->pools.count > 1)
        log_warning("%s: the claims of several pools are played as one; pick one with --pool: %s",
                    trace->name, pools);
}

int trace_read(struct trace *trace, const char *path, const struct trace_options *options, struct error *err)
{
    *trace = (struct trace){.name = xstrdup(strcmp(path, "-") == 0 ? "stdin" : path)};
    autofree struct reader *reader = xcalloc(1, sizeof *reader);
    reader->trace = trace;
    reader->options = options;
    reader->columns = columns_none();
    int status = read_claims(reader, path, err);
    if (status == 0)
        finish(reader);
    else if (reader->line)
        error_prefix(err, "%s:%zu", trace->name, reader->line);
    else
        error_prefix(err, "%s", trace->name);
    lines_close(&reader->lines);
    strv_clear(&reader->pools);
    return status;
}

void trace_clear(struct trace *trace)
{
    free(trace->name);
    times_clear(&trace->claims);
    times_clear(&trace->durations);
    times_clear(&trace->lead_times);
}
