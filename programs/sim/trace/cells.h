/* Splits lines into cells with libcsv, in such a way that a stray quote cannot swallow rows. */
#pragma once

#include <csv.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

struct splitter {
    struct csv_parser parser;
    char delimiter;
    struct strv cells; /* trimmed, and without the empty ones at the end */
    bool row_ended;
    bool in_quotes; /* the row goes on in the next line */
    size_t row_size;
};

void splitter_init(struct splitter *splitter, char delimiter);
void splitter_clear(struct splitter *splitter);
#define autosplitter __attribute__((cleanup(splitter_clear)))

/* 1 when `cells` holds a whole row, and 0 when a quoted cell goes on. */
int splitter_feed(struct splitter *splitter, const char *line, struct error *err);
