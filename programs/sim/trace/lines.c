#include "programs/sim/trace/lines.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    LONGEST_LINE = 16 << 20,
    MOST_LINES_AHEAD = 100000,
    GZIP_WINDOW = 16 + MAX_WBITS
};

static const unsigned char gzip_magic[] = {0x1f, 0x8b};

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

/* 1 when `stream` has input, and 0 at the end of the file. */
static int fetch(struct lines *lines, struct error *err)
{
    if (lines->stream.avail_in)
        return 1;
    size_t size = 0;
    while (size < sizeof lines->input && !lines->drained) {
        ssize_t got = read(lines->fd, lines->input + size, sizeof lines->input - size);
        if (got < 0 && errno != EINTR)
            return error_errno(err, "cannot read it");
        lines->drained = got == 0;
        size += got > 0 ? (size_t)got : 0;
    }
    lines->stream.next_in = lines->input;
    lines->stream.avail_in = (unsigned)size;
    return size > 0;
}

static void copy_input(z_stream *stream)
{
    unsigned size = MIN(stream->avail_in, stream->avail_out);
    stream->next_out = mempcpy(stream->next_out, stream->next_in, size);
    stream->avail_out -= size;
    stream->next_in += size;
    stream->avail_in -= size;
}

/* Not gzread(), which drops in silence whatever follows the gzip data. Zeros there are padding. */
static int unpack_input(struct lines *lines, struct error *err)
{
    z_stream *stream = &lines->stream;
    if (!lines->in_member && *stream->next_in == 0) {
        stream->next_in++;
        stream->avail_in--;
        return 0;
    }
    if (!lines->in_member && *stream->next_in != gzip_magic[0])
        return error_set(err, EINVAL, "something else follows its gzip data; join such files with `zcat -f`");
    if (!lines->in_member)
        inflateReset(stream);
    int code = inflate(stream, Z_NO_FLUSH);
    lines->in_member = code == Z_OK;
    return code == Z_OK || code == Z_STREAM_END
               ? 0
               : error_set(err, EINVAL, "its gzip data is damaged or cut short");
}

static int read_raw(struct lines *lines, struct error *err)
{
    z_stream *stream = &lines->stream;
    stream->next_out = (unsigned char *)lines->raw + lines->raw_size;
    stream->avail_out = (unsigned)(sizeof lines->raw - lines->raw_size);
    while (stream->avail_out) {
        int status = fetch(lines, err);
        if (status < 0)
            return status;
        if (status == 0 && !lines->in_member)
            break;
        if (!lines->gzipped)
            copy_input(stream);
        else if (unpack_input(lines, err) < 0)
            return error_result(err);
    }
    lines->raw_size = sizeof lines->raw - stream->avail_out;
    return 0;
}

int lines_open(struct lines *lines, const char *path, struct error *err)
{
    memset(lines, 0, sizeof *lines);
    lines->text = xstrdup("");
    lines->fd =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (lines->fd < 0)
        return error_errno(err, "cannot open it");
    if (fetch(lines, err) < 0)
        return error_result(err);
    lines->gzipped = memcmp(lines->input, gzip_magic, sizeof gzip_magic) == 0;
    if (lines->gzipped && inflateInit2(&lines->stream, GZIP_WINDOW) != Z_OK)
        return error_set(err, ENOMEM, "cannot start to unpack it");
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
    close_at(&lines->fd);
    if (lines->gzipped)
        inflateEnd(&lines->stream);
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
