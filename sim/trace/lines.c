#include "sim/trace/lines.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_LINE = 16 << 20,
    MOST_LINES_AHEAD = 100000
};

#define MAGIC(bytes, meaning) \
    { \
        bytes, sizeof(bytes) - 1, meaning \
    }

static const struct magic {
    const char *bytes;
    size_t size;
    const char *meaning;
} encodings[] = {MAGIC("\xef\xbb\xbf", NULL), MAGIC("\xff\xfe\0\0", "UTF-32LE"),
                 MAGIC("\xff\xfe", "UTF-16LE"), MAGIC("\xfe\xff", "UTF-16BE")},
  foreign[] = {MAGIC("PK\3\4", "a zip archive or a workbook"),
               MAGIC("\xd0\xcf\x11\xe0", "a workbook"),
               MAGIC("\x28\xb5\x2f\xfd", "compressed with zstd"),
               MAGIC("\xfd\x37zXZ", "compressed with xz"),
               MAGIC("BZh9", "compressed with bzip2"),
               MAGIC("PAR1", "a Parquet file")};

static const struct magic *recognise(const struct lines *lines, const struct magic *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (lines->raw_size >= table[i].size && memcmp(lines->raw, table[i].bytes, table[i].size) == 0)
            return &table[i];
    return NULL;
}

static void drop_raw(struct lines *lines, size_t size)
{
    lines->raw_size -= size;
    memmove(lines->raw, lines->raw + size, lines->raw_size);
}

static int read_raw(struct lines *lines, struct error *err)
{
    int size =
        gzread(lines->file, lines->raw + lines->raw_size, (unsigned)(sizeof lines->raw - lines->raw_size));
    int code = Z_OK;
    gzerror(lines->file, &code);
    if (code == Z_ERRNO)
        return error_errno(err, "cannot read it");
    if (size < 0 || code != Z_OK)
        return error_set(err, EINVAL, "its gzip data is damaged or cut short");
    lines->raw_size += (size_t)size;
    return 0;
}

int lines_open(struct lines *lines, const char *path, struct error *err)
{
    memset(lines, 0, sizeof *lines);
    lines->text = xstrdup("");
    autoclose int fd =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !(lines->file = gzdopen(fd, "rb")))
        return error_errno(err, "cannot open it");
    take_fd(&fd);
    if (read_raw(lines, err) < 0)
        return error_result(err);

    const struct magic *magic = recognise(lines, foreign, ARRAY_SIZE(foreign));
    if (magic)
        return error_set(err, EINVAL, "it is %s; save it as CSV, TSV or JSON Lines, plain or with gzip",
                         magic->meaning);
    magic = recognise(lines, encodings, ARRAY_SIZE(encodings));
    if (magic)
        drop_raw(lines, magic->size);
    if (magic && magic->meaning) {
        lines->converter = iconv_open("UTF-8", magic->meaning);
        lines->converts = (intptr_t)lines->converter != -1;
        if (!lines->converts)
            return error_errno(err, "cannot read %s", magic->meaning);
    }
    return 0;
}

void lines_close(struct lines *lines)
{
    if (lines->file)
        gzclose(lines->file);
    if (lines->converts)
        iconv_close(lines->converter);
    free(lines->text);
    strv_clear(&lines->ahead);
}

/* Adds more of the file to `text`, which always ends with a NUL. */
static int refill(struct lines *lines, struct error *err)
{
    if (read_raw(lines, err) < 0)
        return error_result(err);
    size_t kept = lines->end - lines->start;
    if (kept > LONGEST_LINE)
        return error_set(err, E2BIG, "a line is limited to %d MiB", LONGEST_LINE >> 20);
    memmove(lines->text, lines->text + lines->start, kept);
    size_t room = 2 * sizeof lines->raw;
    if (kept + room >= lines->capacity)
        lines->text = xrealloc(lines->text, lines->capacity = 2 * (kept + room), 1);

    char *in = lines->raw;
    char *out = lines->text + kept;
    size_t left = lines->converts ? lines->raw_size : 0;
    lines->at_end = !lines->raw_size;
    if (!lines->converts)
        out = mempcpy(out, in, lines->raw_size);
    else if (iconv(lines->converter, &in, &left, &out, &room) == (size_t)-1 && left == lines->raw_size)
        return error_set(err, EINVAL, "it is not in the encoding that its byte order mark names");
    drop_raw(lines, lines->raw_size - left);
    *out = '\0';
    lines->start = 0;
    lines->end = (size_t)(out - lines->text);
    return 0;
}

static int read_line(struct lines *lines, const char **line, struct error *err)
{
    for (size_t length = 0;;) {
        if (lines->after_return && lines->start < lines->end) {
            lines->start += lines->text[lines->start] == '\n';
            lines->after_return = false;
        }
        length += strcspn(lines->text + lines->start + length, "\r\n");
        bool ended = lines->start + length < lines->end;
        if (ended || (lines->at_end && length)) {
            char *start = lines->text + lines->start;
            if (ended && !start[length])
                return error_set(err, EINVAL, "it has a NUL byte, so it is not text; save it as UTF-8");
            lines->after_return = start[length] == '\r';
            lines->start += length + ended;
            start[length] = '\0';
            *line = start;
            return 1;
        }
        if (lines->at_end)
            return 0;
        if (refill(lines, err) < 0)
            return error_result(err);
    }
}

bool line_is_blank(const char *line)
{
    return !line[strspn(line, " \t\x1a")]; /* the last is an old end-of-file mark */
}

int lines_look_ahead(struct lines *lines, size_t count, struct error *err)
{
    while (count && lines->ahead.count < MOST_LINES_AHEAD) {
        const char *line = "";
        int status = read_line(lines, &line, err);
        if (status <= 0) {
            lines->number = status < 0 ? lines->ahead.count + 1 : 0;
            return status;
        }
        strv_add(&lines->ahead, line);
        count -= !line_is_blank(line);
    }
    return 0;
}

int lines_next(struct lines *lines, const char **line, struct error *err)
{
    if (lines->number < lines->ahead.count) {
        *line = lines->ahead.items[lines->number++];
        return 1;
    }
    int status = read_line(lines, line, err);
    lines->number += status != 0;
    return status;
}
