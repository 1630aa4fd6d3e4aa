/* Grep. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "programs/guest/files/search.h"
#include "programs/guest/files/service.h"

enum {
    DEFAULT_LIMIT = 10000,
    HIGHEST_LIMIT = 100000,
    FIRST_READ = 256 << 10,
    LONGEST_LINE = 32 << 20,
    LONGEST_TEXT = 2000,
    MATCH_LIMIT = 10000000,
    MATCH_MEMORY = 16 << 20,
    MOST_FILES_GIVEN_UP = 10,
    LONGEST_SECONDS = 120,
};

struct grep {
    struct search search;
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    char *buffer;
    size_t capacity;
    int64_t deadline;
    int files_given_up;

    /* Of the file that is being searched. */
    const char *path;
    ProtobufCBinaryData kept_path; /* from its first match */
    uint64_t line;
    bool given_up;
};

static void add_error(struct search *search, const char *path, const struct error *err)
{
    PROTO(Match) *match = QUERY_NEW(search->query, Match, match);
    match->path = query_bytes(search->query, path, strlen(path));
    match->error = query_error(search->query, err);
    search_add(search, match, match->path.len + strlen(match->error->message));
}

static size_t start_of_character(const char *line, size_t at)
{
    for (int steps = 0; at && steps < 3 && (line[at] & 0xc0) == 0x80; steps++)
        at--;
    return at;
}

static void add_match(struct grep *grep, const char *line, size_t length)
{
    struct query *query = grep->search.query;
    PROTO(Match) *match = QUERY_NEW(query, Match, match);
    if (!grep->kept_path.len)
        grep->kept_path = query_bytes(query, grep->path, strlen(grep->path));
    match->path = grep->kept_path;
    match->line = grep->line;
    match->text_is_cut = length > LONGEST_TEXT;
    size_t start = 0;
    size_t end = length;
    if (match->text_is_cut) {
        size_t found = MIN(pcre2_get_ovector_pointer(grep->match)[0], length);
        start = start_of_character(line, MIN(found - MIN(found, LONGEST_TEXT / 4), length - LONGEST_TEXT));
        end = start_of_character(line, start + LONGEST_TEXT - 3);
        end = length - start <= LONGEST_TEXT + 3 ? length : end;
    }
    match->text = query_bytes(query, line + start, end - start);
    search_add(&grep->search, match, match->path.len + match->text.len);
}

static void search_line(struct grep *grep, const char *line, size_t length)
{
    grep->line++;
    int result = pcre2_match(grep->code, (PCRE2_SPTR)line, length, 0, 0, grep->match, grep->limits);
    if (result >= 0)
        add_match(grep, line, length);
    grep->given_up = result < 0 && result != PCRE2_ERROR_NOMATCH;
    if (grep->line % 16 == 1 && clock_now() > grep->deadline)
        error_fill(&grep->search.query->refusal, E2BIG,
                   "a search is limited to %d s; make it narrower, or its pattern simpler", LONGEST_SECONDS);
}

static bool goes_on(const struct grep *grep)
{
    return !grep->given_up && !search_is_over(&grep->search);
}

/* Returns how many bytes are left, of a line that has not ended. It moves them to the front. */
static size_t search_lines(struct grep *grep, size_t held)
{
    const char *line = grep->buffer;
    const char *end = line + held;
    for (const char *newline = NULL; goes_on(grep) && (newline = memchr(line, '\n', (size_t)(end - line)));
         line = newline + 1)
        search_line(grep, line, (size_t)(newline - line));
    memmove(grep->buffer, line, (size_t)(end - line));
    return (size_t)(end - line);
}

static int search_file(struct grep *grep, int fd, off_t size, struct error *err)
{
    size_t held = 0;
    for (off_t offset = 0; offset < size && goes_on(grep);) {
        if (held == LONGEST_LINE)
            return error_set(err, EFBIG, "a line is limited to 32 MB");
        if (held == grep->capacity)
            grep->buffer = xrealloc(grep->buffer, grep->capacity *= 2, 1);
        ssize_t length = read(fd, grep->buffer + held, offset ? grep->capacity - held : FIRST_READ);
        if (length < 0)
            return error_plain(err, errno);
        if (!offset && memchr(grep->buffer, '\0', (size_t)length))
            return 0;
        offset = length ? offset + length : size;
        held = search_lines(grep, held + (size_t)length);
    }
    if (held && goes_on(grep))
        search_line(grep, grep->buffer, held);
    return 0;
}

static void visit(struct search *search, const struct walk_entry *entry, const char *path)
{
    struct grep *grep = (struct grep *)search;
    bool was_named = !entry->path[0];
    if (!S_ISREG(entry->type) && !was_named)
        return;
    grep->path = path;
    grep->kept_path.len = grep->line = 0;
    grep->given_up = false;
    struct stat info = {0};
    struct error err;
    autoclose int fd = open_regular(entry->dir, entry->name, &info, &err);
    if (fd != -ENOENT && (fd < 0 || search_file(grep, fd, info.st_size, &err) < 0))
        add_error(search, path, &err);
    if (!grep->given_up)
        return;

    /* One long line, as of a minified file, must not cost the other files' matches. */
    error_fill(&err, E2BIG, "the pattern passes the limit on backtracking at line %ju; make it simpler",
               (uintmax_t)grep->line);
    if (was_named || ++grep->files_given_up == MOST_FILES_GIVEN_UP)
        error_fill(&search->query->refusal, E2BIG, "%.300s: %s", path, err.text);
    else
        add_error(search, path, &err);
}

static const void *make_page(struct search *search, void *results, size_t count)
{
    PROTO(GrepResponse) *response = QUERY_NEW(search->query, GrepResponse, grep_response);
    response->matches = results;
    response->n_matches = count;
    response->truncated = search->truncated;
    return response;
}

static pcre2_code *compile(const PROTO(GrepRequest) * request, struct error *err)
{
    uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | (request->ignore_case ? PCRE2_CASELESS : 0) |
                       (request->literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C);
    int code = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *compiled = pcre2_compile(request->pattern.len ? request->pattern.data : (PCRE2_SPTR) "",
                                         request->pattern.len, options, &code, &offset, NULL);
    if (compiled) {
        pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE); /* without it, matching is only slower */
        return compiled;
    }
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(code, reason, sizeof reason);
    error_fill(err, EINVAL, "the regular expression is malformed at byte %zu: %s", offset, reason);
    return NULL;
}

static void run(struct task *task)
{
    struct query *query = (struct query *)task;
    const PROTO(GrepRequest) *request = task->request;
    struct grep grep = {.search = {.query = query,
                                   .recursive = true,
                                   .limit = request->limit ? request->limit : DEFAULT_LIMIT,
                                   .visit = visit,
                                   .fail = add_error,
                                   .page = make_page},
                        .code = compile(request, &query->refusal)};
    if (!grep.code)
        return;
    grep.deadline = clock_now() + LONGEST_SECONDS * SECOND;
    grep.buffer = xmalloc(grep.capacity = FIRST_READ);
    grep.match = pcre2_match_data_create(1, NULL);
    grep.limits = pcre2_match_context_create(NULL);
    if (!grep.match || !grep.limits)
        abort();
    pcre2_jit_stack *stack = pcre2_jit_stack_create(32 << 10, MATCH_MEMORY, NULL);
    pcre2_jit_stack_assign(grep.limits, NULL, stack);
    pcre2_set_match_limit(grep.limits, MATCH_LIMIT);
    pcre2_set_heap_limit(grep.limits, MATCH_MEMORY >> 10);

    search_run(&grep.search, request->path, request->glob);
    pcre2_jit_stack_free(stack);
    pcre2_match_context_free(grep.limits);
    pcre2_match_data_free(grep.match);
    pcre2_code_free(grep.code);
    free(grep.buffer);
}

void serve_grep(struct rpc_call *call, const void *request, void *context)
{
    if (((const PROTO(GrepRequest) *)request)->limit > HIGHEST_LIMIT)
        rpc_call_fail(call, RPC_RESOURCE_EXHAUSTED, "a search is limited to 100,000 matches");
    else
        query_start_slow(call, request, context, run);
}
