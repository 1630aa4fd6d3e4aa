#include "programs/sim/trace/cells.h"

#include <string.h>

#include "lib/base/text.h"

enum {
    LONGEST_ROW = 16 << 20
};

/* libcsv would also take tabs for padding, and so skip the empty cells of a TSV file. */
static int is_padding(unsigned char character)
{
    return character == ' ';
}

static void restart(struct splitter *splitter, unsigned char options)
{
    csv_free(&splitter->parser);
    csv_init(&splitter->parser, options);
    csv_set_delim(&splitter->parser, (unsigned char)splitter->delimiter);
    csv_set_space_func(&splitter->parser, is_padding);
    csv_set_blk_size(&splitter->parser, 1 << 16);
}

void splitter_init(struct splitter *splitter, char delimiter)
{
    *splitter = (struct splitter){.delimiter = delimiter};
    csv_init(&splitter->parser, 0);
    restart(splitter, CSV_STRICT);
}

void splitter_clear(struct splitter *splitter)
{
    csv_free(&splitter->parser);
    strv_clear(&splitter->cells);
}

static size_t padding_at(const char *text, size_t size)
{
    static const char *const paddings[] = {" ", "\t", "\n", "\u00a0", "\u200b", "\ufeff"};
    for (size_t i = 0; size && (*text <= ' ' || *text > '~') && i < ARRAY_SIZE(paddings); i++)
        if (size >= strlen(paddings[i]) && memcmp(text, paddings[i], strlen(paddings[i])) == 0)
            return strlen(paddings[i]);
    return 0;
}

static void cell_ended(void *data, size_t size, void *context)
{
    const char *text = size ? data : "";
    for (size_t length = 0; (length = padding_at(text, size)); size -= length)
        text += length;
    for (size_t length = 1; length <= 3 && length <= size; length++)
        if (padding_at(text + size - length, length) == length) {
            size -= length;
            length = 0;
        }
    autofree char *cell = xstrndup(text, size);
    strv_add(&((struct splitter *)context)->cells, cell);
}

static void row_ended(int character, void *context)
{
    (void)character;
    ((struct splitter *)context)->row_ended = true;
}

static bool parse(struct splitter *splitter, const char *line)
{
    size_t length = strlen(line);
    splitter->row_size += length + 1;
    return csv_parse(&splitter->parser, line, length, cell_ended, row_ended, splitter) == length &&
           csv_parse(&splitter->parser, "\n", 1, cell_ended, row_ended, splitter) == 1;
}

int splitter_feed(struct splitter *splitter, const char *line, struct error *err)
{
    struct strv *cells = &splitter->cells;
    if (!splitter->in_quotes) {
        strv_clear(cells);
        splitter->row_size = 0;
    }
    splitter->row_ended = false;
    bool valid = parse(splitter, line);
    if (splitter->in_quotes && (!valid || splitter->row_size > LONGEST_ROW))
        return error_set(err, EINVAL, "a quote in this row is not closed");
    if (!valid) { /* a quote inside a cell is harmless, for as long as the row ends with its line */
        strv_clear(cells);
        restart(splitter, 0);
        parse(splitter, line);
        csv_fini(&splitter->parser, cell_ended, row_ended, splitter);
        restart(splitter, CSV_STRICT);
    }

    splitter->in_quotes = !splitter->row_ended && (splitter->in_quotes || strchr(line, '"'));
    for (; !splitter->in_quotes && cells->count && !cells->items[cells->count - 1][0]; cells->count--)
        free(TAKE(cells->items[cells->count - 1]));
    return !splitter->in_quotes;
}
