/* CSV, TSV and bare times: finds the header and the delimiter, then reads the rows below. */
#include <ctype.h>
#include <string.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "programs/sim/trace/cells.h"
#include "programs/sim/trace/reader.h"

/* Of those that give as many cells, the first wins. So a single column may hold decimal commas. */
static const char delimiters[] = ";\t,|";

struct layout {
    char delimiter;
    size_t lines_above; /* the first row, with the header if there is one */
    struct strv header;
    size_t width;
};

static void split(const char *line, char delimiter, struct strv *cells)
{
    autosplitter struct splitter splitter;
    struct error ignored;
    splitter_init(&splitter, delimiter);
    splitter_feed(&splitter, line, &ignored);
    strv_extend(cells, strv_items(&splitter.cells));
}

/* Splits at the delimiter that gives the most cells, and returns that. */
static char split_widest(const char *line, struct strv *cells)
{
    char best = delimiters[0];
    size_t most = 0;
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        autostrv struct strv tried = {0};
        split(line, *delimiter, &tried);
        if (tried.count > most && (strchr(line, *delimiter) || !strpbrk(line, delimiters))) {
            most = tried.count;
            best = *delimiter;
        }
    }
    split(line, best, cells);
    return best;
}

static bool has_a_time(const struct strv *cells)
{
    for (size_t i = 0; i < cells->count; i++)
        if (looks_like_time(cells->items[i]))
            return true;
    return false;
}

/* ENOENT when the line is no header. A comment can be one, as NumPy writes it. */
static int try_header(struct reader *reader, size_t index, struct layout *layout, struct error *err)
{
    const char *line = reader->lines.ahead.items[index];
    autostrv struct strv cells = {0};
    char widest = split_widest(line + strspn(line, "#"), &cells);
    struct columns columns;
    struct error failure;
    int status = columns_find(&columns, &cells, reader->options, &failure);
    if (status == -ENOENT)
        return status;
    reader->columns = columns;
    reader->line = layout->lines_above = index + 1;
    layout->delimiter = widest;
    layout->width = cells.count;
    strv_clear(&layout->header);
    strv_extend(&layout->header, strv_items(&cells));
    return status < 0 ? error_set(err, failure.code, "%s", failure.text) : 0;
}

/* 0 unless --time-column is a number. */
static size_t counted_column(const struct reader *reader)
{
    const char *chosen = reader->options->time_column;
    return chosen && !chosen[strspn(chosen, "0123456789")] ? strtoul(chosen, NULL, 10) : 0;
}

/* The header is the last line that names a time before the rows begin. ENOENT when there is none. */
static int find_header(struct reader *reader, struct layout *layout, struct error *err)
{
    const struct strv *ahead = &reader->lines.ahead;
    int status = -ENOENT;
    for (size_t i = 0; i < ahead->count; i++) {
        autostrv struct strv cells = {0};
        split_widest(ahead->items[i], &cells);
        bool is_comment = line_is_empty_or_comment(ahead->items[i]);
        bool has_values = has_a_time(&cells); /* a row, or a title such as "Date,2024-03-01 12:00" */
        if (status != -ENOENT && !is_comment && has_values)
            break;
        int tried =
            has_values || (status != -ENOENT && is_comment) ? -ENOENT : try_header(reader, i, layout, err);
        status = tried == -ENOENT ? status : tried;
    }
    /* Other columns may have numbers for names. */
    return status == -ENOENT && ahead->count && !counted_column(reader) ? try_header(reader, 0, layout, err)
                                                                        : status;
}

/* Such as "01/02/2024 10:00". It is a row with a fault, and no title. */
static bool is_meant_as_time(const char *text)
{
    return isdigit((unsigned char)*text) && strchr(text, ':') && !text[strspn(text, "0123456789:/.+- TZ")];
}

static bool is_bare_time(const char *line, struct strv *cells)
{
    split(line, delimiters[0], cells);
    struct number number;
    bool could_be_two = strchr(line, ',') && number_parse(line + strspn(line, " "), &number);
    return cells->count == 1 && !could_be_two &&
           (looks_like_time(cells->items[0]) || is_meant_as_time(cells->items[0]));
}

/* Without a header, a row is one time, or has its time in the column that --time-column counts to. */
static int find_rows(struct reader *reader, struct layout *layout, struct error *err)
{
    const struct strv *ahead = &reader->lines.ahead;
    const char *chosen = reader->options->time_column;
    size_t column = counted_column(reader);
    autostrv struct strv heading = {0};
    size_t heading_line = 0;
    for (size_t i = 0; i < ahead->count; i++) {
        if (line_is_empty_or_comment(ahead->items[i]))
            continue;
        autostrv struct strv cells = {0};
        autostrv struct strv whole = {0};
        char widest = split_widest(ahead->items[i], &cells);
        bool bare = !chosen && is_bare_time(ahead->items[i], &whole);
        bool counted = column > 0 && column <= cells.count && looks_like_time(cells.items[column - 1]);
        bool under_title = !heading.count || (heading.count == 1 && strchr(heading.items[0], ' '));
        if (counted || (bare && under_title)) {
            *layout = (struct layout){bare ? delimiters[0] : widest, i, .width = bare ? 1 : SIZE_MAX};
            reader->columns.index[ROLE_TIME] = bare ? 0 : (int)column - 1;
            return 0;
        }
        if (has_a_time(&cells) && !heading.count) {
            reader->line = i + 1;
            return error_set(
                err, EINVAL,
                "there is no header that names the time%s; add one, or count to the time's column "
                "with --time-column 1",
                strchr(ahead->items[i], ',') ? ", and a comma could part columns or mark decimals" : "");
        }
        if (has_a_time(&cells))
            break;
        if (cells.count > heading.count) {
            strv_clear(&heading);
            strv_extend(&heading, strv_items(&cells));
            heading_line = i + 1;
        }
    }
    reader->line = heading_line;
    if (!heading.count)
        return error_set(err, EINVAL, "it has no claims");
    columns_find(&reader->columns, &heading, reader->options, err);
    return error_result(err);
}

/* Titles are passed over with a word. Rows are not. */
static int skip_lines_above(struct reader *reader, const struct layout *layout, struct error *err)
{
    size_t titles = 0;
    size_t above = layout->lines_above - (layout->header.count > 0);
    for (size_t i = 0; i < above; i++) {
        const char *line = reader->lines.ahead.items[i];
        autostrv struct strv cells = {0};
        split(line, layout->delimiter, &cells);
        size_t time = (size_t)reader->columns.index[ROLE_TIME];
        reader->line = i + 1;
        if (cells.count == layout->width && looks_like_time(cells.items[time]))
            return error_set(err, EINVAL, "this row stands above the header, which is in line %zu",
                             above + 1);
        titles += cells.count && !line_is_blank(line);
    }
    if (titles)
        log_info("%s: passed over %zu line%s above line %zu as a title", reader->trace->name, titles,
                 titles == 1 ? "" : "s", above + 1);
    reader->lines.number = layout->lines_above;
    return 0;
}

static bool repeats_header(const struct strv *cells, const struct strv *header)
{
    for (size_t i = 0; i < cells->count; i++)
        if (cells->count != header->count || strcmp(cells->items[i], header->items[i]) != 0)
            return false;
    return true;
}

static int add_cells(struct reader *reader, const struct layout *layout, const struct strv *cells,
                     struct error *err)
{
    if (!cells->count || repeats_header(cells, &layout->header))
        return 0;
    if (cells->count > layout->width)
        return error_set(err, EINVAL, "this row has %zu cells, and the first has %zu%s", cells->count,
                         layout->width,
                         layout->delimiter == ',' ? "; a value with a comma in it needs quotes" : "");
    const char *values[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++) {
        size_t index = (size_t)reader->columns.index[role];
        values[role] = index < cells->count ? cells->items[index] : NULL;
    }
    return row_add(reader, values, err);
}

static int read_rows(struct reader *reader, const struct layout *layout, struct error *err)
{
    autosplitter struct splitter splitter;
    splitter_init(&splitter, layout->delimiter);
    for (;;) {
        const char *line = "";
        int status =
            splitter.in_quotes ? lines_next(&reader->lines, &line, err) : reader_next(reader, &line, err);
        if (status == 0 && splitter.in_quotes)
            return error_set(err, EINVAL, "a quote in this row is not closed");
        if (status <= 0)
            return status;
        status = splitter_feed(&splitter, line, err);
        if (status < 0 || (status > 0 && add_cells(reader, layout, &splitter.cells, err) < 0))
            return error_result(err);
    }
}

int table_read(struct reader *reader, struct error *err)
{
    struct layout layout = {0};
    int status = find_header(reader, &layout, err);
    if (status == -ENOENT)
        status = find_rows(reader, &layout, err);
    if (status == 0)
        status = skip_lines_above(reader, &layout, err);
    reader->comma_is_decimal = layout.delimiter == ';' && layout.width > 1;
    if (status == 0)
        status = read_rows(reader, &layout, err);
    strv_clear(&layout.header);
    return status;
}
