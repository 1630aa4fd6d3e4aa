#include "sdk/c/files/outcome.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/path.h"
#include "lib/base/text.h"

enum {
    LISTED_BYTES = 3000
};

const struct warmcell_entry *warmcell_list_entry(const warmcell_list *list, size_t index)
{
    return list && index < list->count ? &list->entries[index] : NULL;
}

int warmcell_list_is_truncated(const warmcell_list *list)
{
    return list && list->truncated;
}

void warmcell_list_free(warmcell_list *list)
{
    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++) {
        free((char *)list->entries[i].path);
        free((char *)list->entries[i].message);
        free((char *)list->entries[i].content);
    }
    free(list->entries);
    free(list);
}

struct warmcell_entry *outcome_add(struct outcome *outcome, ProtobufCBinaryData path)
{
    warmcell_list *list = &outcome->list;
    if (list->count == list->capacity)
        list->entries =
            xrealloc(list->entries, list->capacity = 2 * list->capacity + 8, sizeof *list->entries);
    struct warmcell_entry *entry = &list->entries[list->count++];
    *entry = (struct warmcell_entry){.path = xstrndup(path.len ? (const char *)path.data : "", path.len)};
    return entry;
}

void entry_fail(struct warmcell_entry *entry, int code, const char *reason)
{
    code = code > 0 ? code : EPROTO;
    char *message = xstrndup(reason ? reason : strerror(code), 300);
    text_make_printable(message);
    free((char *)entry->message);
    free((char *)entry->content);
    *entry = (struct warmcell_entry){.path = entry->path, .message = message, .os_error = code};
}

void entry_append(struct warmcell_entry *entry, ProtobufCBinaryData content)
{
    char *whole = xrealloc((char *)entry->content, entry->length + content.len + 1, 1);
    if (content.len)
        memcpy(whole + entry->length, content.data, content.len);
    whole[entry->length += content.len] = '\0';
    entry->content = whole;
}

void outcome_add_info(struct outcome *outcome, const PROTO(FileInfo) * info)
{
    struct warmcell_entry *entry = outcome_add(outcome, info->path);
    entry->type = info->type; /* the numbers are the same */
    entry->mode = info->mode;
    entry->size = info->size;
    entry->mtime = info->mtime_ns / 1000;
    if (info->target.len)
        entry_append(entry, info->target);
    if (info->error)
        entry_fail(entry, info->error->code, info->error->message);
}

void outcome_add_failure(struct outcome *outcome, ProtobufCBinaryData path, int code, const char *reason)
{
    entry_fail(outcome_add(outcome, path), code, reason);
}

void outcome_note(struct outcome *outcome, ProtobufCBinaryData path, const PROTO(PathResult) * result)
{
    if (!result)
        outcome_add_failure(outcome, path, EPROTO, "the guest gave no result");
    else if (result->error)
        outcome_add_failure(outcome, path, result->error->code, result->error->message);
}

bool outcome_is_sound(const struct outcome *outcome)
{
    return outcome->status.code == RPC_OK;
}

void outcome_break(struct outcome *outcome, enum rpc_code code, const char *format, ...)
{
    if (!outcome_is_sound(outcome))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->status.text, sizeof outcome->status.text, format, arguments);
    va_end(arguments);
    outcome->status.code = code;
}

bool outcome_admits(struct outcome *outcome, size_t paths)
{
    if (paths > MOST_PATHS)
        outcome_break(outcome, RPC_RESOURCE_EXHAUSTED, "one call is limited to 1,000,000 paths");
    return outcome_is_sound(outcome);
}

bool outcome_has_faithful_guest(struct outcome *outcome)
{
    if (outcome->guest_is_faithful || !outcome_is_sound(outcome))
        return outcome->guest_is_faithful;
    PROTO(StatRequest) request = PROTO_INIT(STAT_REQUEST);
    automessage PROTO(StatResponse) *response =
        rpc_unary(outcome->sandbox->client, &RPC_STAT, &request, NEVER, &outcome->status);
    outcome->guest_is_faithful =
        response && response->revision >= WARMCELL__V1__FILE_REVISION__FILE_REVISION_FAITHFUL;
    return outcome->guest_is_faithful;
}

bool outcome_admits_path(struct outcome *outcome, const char *path)
{
    if (path && path_starts_at_home(path) && !outcome_has_faithful_guest(outcome))
        outcome_break(outcome, RPC_UNIMPLEMENTED,
                      "this sandbox's guest is too old for a path that starts with ~");
    return outcome_is_sound(outcome);
}

bool outcome_admits_paths(struct outcome *outcome, const char *const *paths)
{
    size_t count = list_length(paths);
    for (size_t i = 0; i < count && outcome_admits(outcome, count); i++)
        outcome_admits_path(outcome, paths[i]);
    return outcome_is_sound(outcome);
}

bool outcome_end_stream(struct outcome *outcome, struct rpc_stream *stream)
{
    if (outcome_is_sound(outcome))
        rpc_stream_status(stream, &outcome->status);
    rpc_stream_free(stream);
    return outcome_is_sound(outcome);
}

bool outcome_take_options(struct outcome *outcome, void *ours, size_t size, const void *theirs,
                          uint32_t known_flags)
{
    struct warmcell_error error;
    if (theirs && client_copy_sized(ours, size, theirs, known_flags, &error))
        outcome_break(outcome, RPC_INVALID_ARGUMENT, "%s", error.message);
    return outcome_is_sound(outcome);
}

void outcome_advance(struct outcome *outcome, uint64_t bytes)
{
    outcome->done += bytes;
    if (outcome->copy.progress)
        outcome->copy.progress(outcome->copy.context, outcome->done, MAX(outcome->done, outcome->total));
}

static int report_failures(const warmcell_list *list, struct warmcell_error *error)
{
    char text[LISTED_BYTES + 1000] = "";
    size_t length = 0;
    size_t failed = 0;
    size_t listed = 0;
    int first_errno = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct warmcell_entry *entry = &list->entries[i];
        if (!entry->message)
            continue;
        first_errno = failed++ ? first_errno : entry->os_error;
        if (length < LISTED_BYTES)
            length += (size_t)snprintf(text + length, sizeof text - length, "%s%.500s: %s",
                                       listed++ ? "; " : "", entry->path, entry->message);
    }
    if (!failed)
        return 0;
    if (failed == 1)
        client_error(error, WARMCELL_ERROR_FILE, "%s", text);
    else
        client_error(error, WARMCELL_ERROR_FILE, "%zu paths failed: %s%s", failed, text,
                     listed < failed ? "; ..." : "");
    if (error)
        error->os_error = first_errno;
    return WARMCELL_ERROR_FILE;
}

int outcome_finish(struct outcome *outcome, warmcell_list **result, struct warmcell_error *error)
{
    warmcell_list *list = xmalloc(sizeof *list);
    *list = outcome->list;
    int code = outcome_is_sound(outcome) ? report_failures(list, error)
                                         : client_guest_failure(outcome->sandbox, &outcome->status, error);
    if (result)
        *result = list;
    else
        warmcell_list_free(list);
    return code;
}
