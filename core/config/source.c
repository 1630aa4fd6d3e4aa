#include "core/config/source.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

enum {
    MAX_SIZE = 1 << 20,
    MAX_DEPTH = 32,
    MAX_SETTINGS = 20000, /* libconfig takes quadratic time over the names of a group */
};

struct scanner {
    const char *name;
    const char *at;
    int line;
    char *out;
    char last;        /* the first character of the last token, or '0' for any word or number */
    char *last_comma; /* in the output */
    struct {
        char bracket;
        int line;
    } open[MAX_DEPTH];
    int depth;
    int settings;
    struct error *err;
};

#define refuse(scanner, line, format, ...) \
    error_set((scanner)->err, EINVAL, "%s:%d: " format, (scanner)->name, line, ##__VA_ARGS__)

static void copy(struct scanner *s, size_t length)
{
    s->out = mempcpy(s->out, s->at, length);
    s->at += length;
}

static bool inside_list(const struct scanner *s)
{
    return s->depth > 0 && s->open[s->depth - 1].bracket != '{';
}

static int scan_block_comment(struct scanner *s)
{
    const char *end = strstr(s->at + 2, "*/");
    if (!end)
        return refuse(s, s->line, "this /* comment is never closed");
    for (*s->out++ = ' '; s->at < end + 2; s->at++)
        if (*s->at == '\n') {
            *s->out++ = '\n';
            s->line++;
        }
    return 0;
}

static int scan_string(struct scanner *s)
{
    if (s->last == '"' && inside_list(s))
        return refuse(s, s->line, "a comma is missing between two strings");
    const char *end = s->at + 1;
    for (; *end != '"'; end++) {
        if (strncasecmp(end, "\\x00", 4) == 0)
            return refuse(s, s->line, "a string cannot hold a NUL byte");
        end += *end == '\\';
        if (*end == '\n' || *end == '\0')
            return refuse(s, s->line, "a quote (\") is not closed on this line");
    }
    copy(s, (size_t)(end + 1 - s->at));
    s->last = '"';
    return 0;
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_-+*.", text[length])))
        length++;
    return length;
}

static int scan_number(struct scanner *s)
{
    autofree char *word = xstrndup(s->at, word_length(s->at));
    const char *digits = word + (word[0] == '-' || word[0] == '+');
    bool hex = strncasecmp(digits, "0x", 2) == 0;
    char *end = NULL;
    errno = 0;
    long long value = strtoll(word, &end, hex ? 16 : 10);
    bool integer = end > word && (!*end || strcmp(end, "L") == 0 || strcmp(end, "LL") == 0);

    if (integer && errno == ERANGE)
        return refuse(s, s->line, "the number %s is too large", word);
    if (integer && digits[0] == '0' && isdigit((unsigned char)digits[1]))
        return refuse(s, s->line,
                      "%s is not read as octal; drop the leading zero, or write a mode as a string", word);
    if (!integer)
        strtod(word, &end);
    if (!integer && (*end || !strpbrk(word, "0123456789")))
        return refuse(s, s->line, "%s is not a number; put a size, a duration or any text in quotes: \"%s\"",
                      word, word);

    copy(s, strlen(word));
    if (integer && !*end && (value > INT32_MAX || value < INT32_MIN))
        *s->out++ = 'L'; /* without it, libconfig wraps the value */
    s->last = '0';
    return 0;
}

static int scan_word(struct scanner *s)
{
    int length = (int)word_length(s->at);
    bool boolean = (length == 4 && strncasecmp(s->at, "true", 4) == 0) ||
                   (length == 5 && strncasecmp(s->at, "false", 5) == 0);
    if (!boolean && s->last == '=')
        return refuse(s, s->line, "text needs double quotes: \"%.*s\"", length, s->at);
    copy(s, (size_t)length);
    s->last = '0';
    return 0;
}

static int scan_punctuation(struct scanner *s)
{
    char mark = *s->at;
    if (strchr("{[(", mark)) {
        if (s->depth == MAX_DEPTH)
            return refuse(s, s->line, "brackets nest more than %d deep", MAX_DEPTH);
        if (s->last == '}' && inside_list(s))
            return refuse(s, s->line, "a comma is missing between two groups");
        s->open[s->depth].bracket = mark;
        s->open[s->depth++].line = s->line;
    } else if (strchr("}])", mark)) {
        if (s->last == ',' && inside_list(s))
            *s->last_comma = ' ';
        s->depth -= s->depth > 0;
    } else if (mark == ',') {
        s->last_comma = s->out;
    } else if (mark != ';') {
        mark = '=';
        if (++s->settings > MAX_SETTINGS)
            return refuse(s, s->line, "there are more than %d settings", MAX_SETTINGS);
    }
    copy(s, 1);
    s->last = mark;
    return 0;
}

static int scan_token(struct scanner *s)
{
    unsigned char first = (unsigned char)*s->at;
    if (isspace(first)) {
        s->line += first == '\n';
        *s->out++ = first == '\n' ? '\n' : ' ';
        s->at++;
        return 0;
    }
    if (first == '#' || text_after(s->at, "//")) {
        s->at += strcspn(s->at, "\r\n");
        return 0;
    }
    if (text_after(s->at, "/*"))
        return scan_block_comment(s);
    if (first == '"')
        return scan_string(s);
    if (isdigit(first) || strchr("+-.", first))
        return scan_number(s);
    if (isalpha(first))
        return scan_word(s);
    if (strchr("{}[](),;=:", first))
        return scan_punctuation(s);
    if (text_after(s->at, "@include"))
        return refuse(s, s->line, "@include is not supported; put the settings in this file");
    if (first >= 0x80)
        return refuse(s, s->line,
                      "a character that is not ASCII, such as a curly quote or a no-break space, "
                      "stands outside a string; retype it");
    return refuse(s, s->line, "unexpected character '%c'; text needs double quotes",
                  isprint(first) ? first : '?');
}

static int check_encoding(struct scanner *s, const char *text, size_t size)
{
    const char *nul = memchr(text, '\0', size);
    bool marked = size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0);
    if (marked || (size >= 4 && nul && nul - text < 2 && nul[2] == '\0'))
        return refuse(s, 1, "the file is in UTF-16; save it as UTF-8");
    if (!nul)
        return 0;
    int line = 1;
    for (const char *at = text; at < nul; at++)
        line += *at == '\n';
    return refuse(s, line, "the file has a NUL byte; it must be plain text");
}

static int scan(struct scanner *s)
{
    while (*s->at)
        if (scan_token(s) < 0)
            return error_result(s->err);
    if (s->depth > 0)
        return refuse(s, s->open[s->depth - 1].line, "this '%c' is never closed",
                      s->open[s->depth - 1].bracket);
    return 0;
}

static char *prepare(const char *name, const char *text, size_t size, struct error *err)
{
    struct scanner s = {.name = name, .line = 1, .err = err};
    if (check_encoding(&s, text, size) < 0)
        return NULL;

    autofree char *input = xstrndup(text, size);
    autofree char *output = xcalloc(size + size / 2 + 2, 1);
    const char *after_mark = text_after(input, "\xef\xbb\xbf");
    s.at = after_mark ? after_mark : input;
    s.out = output;
    return scan(&s) < 0 ? NULL : TAKE(output);
}

char *source_read(const char *path, struct error *err)
{
    /* O_NONBLOCK: a FIFO with no writer reads as empty, where open() would otherwise hang. */
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    size_t size = 0;
    autofree char *text = fd < 0 ? NULL : read_to_end(fd, MAX_SIZE, &size);
    if (text)
        return prepare(path, text, size, err);
    if (errno == EFBIG)
        error_fill(err, EFBIG, "%s: a config file is limited to 1 MiB", path);
    else
        error_fill_errno(err, "cannot read %s", path);
    return NULL;
}
