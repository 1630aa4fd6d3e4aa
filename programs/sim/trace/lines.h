/* The lines of a text file, whatever its compression, byte order mark and line ends. */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

struct lines {
    size_t number; /* of the line that was last returned */

    int fd;
    bool drained;
    unsigned char input[1 << 15];
    z_stream stream; /* from `input` to `raw`, also without gzip */
    bool gzipped;
    bool in_member; /* of those that gzip data is a series of */
    bool converts;
    iconv_t converter;
    char raw[1 << 15]; /* read, and not yet converted */
    size_t raw_size;
    char *text;
    size_t start, end, capacity; /* of what is not yet returned */
    bool after_return;           /* so a line feed that follows ends no line */
    bool at_end;
    struct strv ahead;
};

/* `path` may be "-". Close it after a failure too. */
int lines_open(struct lines *lines, const char *path, struct error *err);
void lines_close(struct lines *lines);

/* Before the first lines_next(): reads up to `count` lines that are not blank, and any blank ones between
 * them, into `ahead`. They are still to come. */
int lines_look_ahead(struct lines *lines, size_t count, struct error *err);
/* 1 with a line that is valid until the next call, or 0 at the end. */
int lines_next(struct lines *lines, const char **line, struct error *err);

bool line_is_blank(const char *line);
