/* The tools for one file's content. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "programs/cli/listing.h"
#include "programs/mcp/tools.h"

enum {
    LARGEST_FILE = 64 << 20
};

#define PATH_PARAMETER \
    { \
        "path", PARAMETER_TEXT, true, \
            "Absolute, from ~/, or from the sandbox's working directory, whatever a command has changed " \
            "into." \
    }

/* NULL with an error. */
static const struct warmcell_entry *fetch(struct tool_call *call, warmcell_list **list)
{
    const char *path = call_text(call, "path");
    if (warmcell_read_files(call->sandbox, (const char *const[]){path, NULL}, LARGEST_FILE, list,
                            &call->error) == 0)
        return warmcell_list_entry(*list, 0);
    if (call->error.os_error == EFBIG)
        call_refuse(call, "%.500s is larger than 64 MB; use run_command on it", path);
    return NULL;
}

static int store(struct tool_call *call, const char *content, size_t length)
{
    const struct warmcell_file file = {
        .size = sizeof file, .path = call_text(call, "path"), .content = content, .length = length};
    return warmcell_write_files(call->sandbox, &file, 1, NULL, &call->error);
}

static const char *skip_lines(const char *text, const char *end, int64_t count)
{
    for (; count > 0 && text < end; count--) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        text = newline ? newline + 1 : end;
    }
    return text;
}

static int read_text(struct tool_call *call)
{
    autolist warmcell_list *list = NULL;
    const struct warmcell_entry *file = fetch(call, &list);
    if (!file)
        return call->error.code;
    if (strlen(file->content) < file->length)
        return call_refuse(call, "%.500s is a binary file of %zu bytes; look at it with run_command",
                           file->path, file->length);

    int64_t offset = call_count(call, "offset", 1);
    const char *end = file->content + file->length;
    const char *first = skip_lines(file->content, end, offset - 1);
    const char *last = skip_lines(first, end, call_count(call, "limit", INT64_MAX));
    call_write_lines(call, first, (size_t)(last - first), "lines", offset, "read them with offset and limit");
    if (first == end)
        fputs(file->length ? "[the file ends before that line]" : "[the file is empty]", call->text);
    else if (last < end)
        fprintf(call->text, "[the file goes on at line %" PRId64 "]", offset + call_count(call, "limit", 0));
    return 0;
}

const struct tool tool_read_file = {
    .name = "read_file",
    .description =
        "Read a text file in the sandbox. A long one keeps its head and tail, and says which lines were cut.",
    .read_only = true,
    .run = read_text,
    .parameters = {PATH_PARAMETER,
                   {"offset", PARAMETER_COUNT, false, "The first line to give, from 1."},
                   {"limit", PARAMETER_COUNT, false, "The most lines to give."}},
};

static int write_text(struct tool_call *call)
{
    size_t length = json_string_length(json_object_get(call->arguments, "content"));
    int code = store(call, call_text(call, "content"), length);
    if (!code)
        fprintf(call->text, "wrote %zu bytes to %s", length, call_text(call, "path"));
    return code;
}

const struct tool tool_write_file = {
    .name = "write_file",
    .description = "Create or replace a file in the sandbox. Missing folders are made.",
    .run = write_text,
    .parameters = {PATH_PARAMETER, {"content", PARAMETER_CONTENT, true, "The whole content."}},
};

/* With a step of 1, places that overlap count too. */
static size_t count_places(const char *text, const char *end, const char *old, size_t step)
{
    size_t count = 0;
    for (size_t length = strlen(old); (text = memmem(text, (size_t)(end - text), old, length)); text += step)
        count++;
    return count;
}

static int edit_text(struct tool_call *call)
{
    const char *old = call_text(call, "old_string");
    const char *new = call_text(call, "new_string");
    bool all = call_flag(call, "replace_all");
    if (!old[0])
        return call_refuse(call, "old_string is empty; use write_file for a new file");
    autolist warmcell_list *list = NULL;
    const struct warmcell_entry *file = fetch(call, &list);
    if (!file)
        return call->error.code;

    const char *text = file->content;
    const char *end = text + file->length;
    size_t count = count_places(text, end, old, all ? strlen(old) : 1);
    if (!count)
        return call_refuse(
            call, "old_string is not in %.500s, which is unchanged; it must match exactly, white space%s too",
            file->path, strstr(text, "\r\n") ? " and this file's CRLF line ends" : "");
    if (count > 1 && !all)
        return call_refuse(call,
                           "old_string is in %.500s %zu times, so the file is unchanged; give more of the "
                           "text around it, or set replace_all",
                           file->path, count);
    size_t length = file->length - count * strlen(old) + count * strlen(new);
    if (length > 2 * (size_t)LARGEST_FILE)
        return call_refuse(call, "the result would be larger than 128 MB, so the file is unchanged");

    autofree char *edited = xmalloc(length + 1);
    char *to = edited;
    for (const char *place = NULL; (place = memmem(text, (size_t)(end - text), old, strlen(old)));
         text = place + strlen(old))
        to = stpcpy(mempcpy(to, text, (size_t)(place - text)), new);
    memcpy(to, text, (size_t)(end - text));
    int code = store(call, edited, length);
    if (!code)
        fprintf(call->text, "replaced %zu %s in %s", count, count == 1 ? "place" : "places", file->path);
    return code;
}

const struct tool tool_edit_file = {
    .name = "edit_file",
    .description = "Replace text in a file in the sandbox. The old text must be there exactly once, unless "
                   "replace_all is set.",
    .run = edit_text,
    .parameters = {PATH_PARAMETER,
                   {"old_string", PARAMETER_TEXT, true, "The exact text to replace."},
                   {"new_string", PARAMETER_TEXT, true, "What to put in its place."},
                   {"replace_all", PARAMETER_FLAG, false, "Replace it wherever it is."}},
};
