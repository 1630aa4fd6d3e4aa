/* Reads files into memory. */
#include <inttypes.h>
#include <string.h>

#include "lib/base/tree.h"
#include "lib/base/units.h"
#include "sdk/c/files/reader.h"

static bool fits(struct warmcell_entry *entry, uint64_t size, uint64_t max_bytes)
{
    if (size <= max_bytes)
        return true;
    autofree char *reason = xformat("it is larger than max_bytes, which is %" PRIu64, max_bytes);
    entry_fail(entry, EFBIG, reason);
    return false;
}

static bool keep_content(void *max_bytes, const struct planned *file, struct part part)
{
    struct warmcell_entry *entry = file->target;
    if (!fits(entry, entry->length + part.data.len, *(const uint64_t *)max_bytes))
        return false;
    entry_append(entry, part.data);
    entry->size = entry->length;
    return true;
}

static void keep_failure(void *context, const struct planned *file, int code, const char *reason)
{
    (void)context;
    entry_fail(file->target, code, reason);
}

static void match_plan(struct reader *reader, void **wanted, uint64_t max_bytes)
{
    for (size_t i = 0; i < reader->count && outcome_is_sound(reader->outcome); i++) {
        struct planned *file = &reader->entries[i];
        const char **found = tree_find(wanted, &file->path, by_text_pointer);
        struct warmcell_entry *entry = found ? CONTAINER_OF(found, struct warmcell_entry, path) : NULL;
        if (!entry || entry->type || entry->message)
            continue;
        entry->type = WARMCELL_FILE;
        entry->mode = file->info->mode;
        entry->mtime = file->info->mtime_ns / 1000;
        if (file->info->error)
            entry_fail(entry, file->info->error->code, file->info->error->message);
        else if (fits(entry, file->info->size, max_bytes))
            file->target = entry;
    }
}

/* For a path that was named twice, or never answered. */
static void fill_in(struct warmcell_entry *entry, const struct warmcell_entry *first)
{
    if (first->message || !first->content) {
        entry_fail(entry, first->os_error, first->message ? first->message : "the guest gave no result");
        return;
    }
    *entry = (struct warmcell_entry){.path = entry->path,
                                     .type = first->type,
                                     .mode = first->mode,
                                     .size = first->size,
                                     .mtime = first->mtime};
    entry_append(entry, (ProtobufCBinaryData){first->length, (uint8_t *)first->content});
}

int warmcell_read_files(warmcell_sandbox *sandbox, const char *const *paths, uint64_t max_bytes,
                        warmcell_list **files, struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    size_t count = list_length(paths);
    if (!outcome_admits_paths(&outcome, paths))
        return outcome_finish(&outcome, files, error);
    for (size_t i = 0; i < count; i++)
        outcome_add(&outcome, rpc_bytes(paths[i]));

    struct warmcell_entry *entries = outcome.list.entries;
    autofree ProtobufCBinaryData *distinct = xcalloc(count, sizeof *distinct);
    size_t distinct_count = 0;
    void *wanted = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!tree_find(&wanted, &entries[i].path, by_text_pointer))
            distinct[distinct_count++] = rpc_bytes(paths[i]);
        tree_add(&wanted, &entries[i].path, by_text_pointer);
    }

    max_bytes = max_bytes ? max_bytes : GIB;
    struct reader reader = {
        .outcome = &outcome, .content = keep_content, .failed = keep_failure, .context = &max_bytes};
    reader_plan(&reader, distinct, distinct_count);
    match_plan(&reader, &wanted, max_bytes);
    reader_run(&reader);
    reader_clear(&reader);

    for (size_t i = 0; i < count; i++)
        if (!entries[i].message && !entries[i].content)
            fill_in(&entries[i], CONTAINER_OF(tree_find(&wanted, &entries[i].path, by_text_pointer),
                                              struct warmcell_entry, path));
    tree_clear(&wanted);
    return outcome_finish(&outcome, files, error);
}
