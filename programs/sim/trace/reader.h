/* What the files that read a trace share. An error is about the line in `line`. */
#pragma once

#include "programs/sim/trace/columns.h"
#include "programs/sim/trace/lines.h"
#include "programs/sim/trace/number.h"

enum time_form {
    FORM_NUMBER,
    FORM_DATE,
    FORM_ZONED_DATE,
    FORM_COUNT
};

struct reader {
    struct trace *trace;
    const struct trace_options *options;
    struct lines lines;
    size_t line; /* where the present row starts; 0 for the file as a whole */
    struct columns columns;
    bool comma_is_decimal;

    /* The first line with each way of writing a value, or 0. */
    size_t forms[FORM_COUNT];
    size_t marks[ROLE_COUNT][MARK_UNCLEAR_COMMA + 1];
    struct strv pools; /* the first few */
    size_t other_pools_rows;
    size_t comments;
};

/* row.c. A value is NULL or empty when the row has none. */
int row_add(struct reader *reader, const char *const values[ROLE_COUNT], struct error *err);
/* What can only be told when all rows are in. */
int rows_check(struct reader *reader, struct error *err);
bool looks_like_time(const char *text);

/* table.c and json_lines.c */
int table_read(struct reader *reader, struct error *err);
int json_lines_read(struct reader *reader, struct error *err);

/* trace.c: lines_next(), without blank lines and comments. */
int reader_next(struct reader *reader, const char **line, struct error *err);
bool line_is_empty_or_comment(const char *line);
