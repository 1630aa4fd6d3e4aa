/* The calls that change a sandbox's files from what the caller holds in memory. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/strv.h"
#include "lib/base/tree.h"
#include "sdk/c/files/writer.h"

static bool locks_owner_out(const struct warmcell_file *file)
{
    return file->type == WARMCELL_DIRECTORY && (file->flags & WARMCELL_SET_MODE) && (~file->mode & S_IRWXU);
}

/* A folder that its owner cannot write gets that mode only after its content. */
static void write_all_kinds(struct outcome *outcome, const struct warmcell_file *files, size_t count)
{
    struct writer writer;
    writer_init(&writer, outcome);
    writer.in_order = true;
    for (size_t i = 0; i < count; i++) {
        struct warmcell_file open = files[i];
        open.mode |= locks_owner_out(&open) ? S_IRWXU : 0;
        if (open.type > WARMCELL_FILE)
            writer_add(&writer, &open, NULL);
    }
    writer_flush(&writer);

    void *latest = NULL;
    for (size_t i = count; i-- > 0;)
        if (files[i].type <= WARMCELL_FILE)
            tree_add(&latest, &files[i].path, by_text_pointer);
    writer.in_order = false;
    for (size_t i = 0; i < count; i++)
        if (tree_find(&latest, &files[i].path, by_text_pointer) == &files[i].path)
            writer_add(&writer, &files[i], NULL);
    tree_clear(&latest);
    writer_flush(&writer);

    writer.in_order = true;
    for (size_t i = count; i-- > 0;)
        if (locks_owner_out(&files[i]))
            writer_add(&writer, &files[i], NULL);
    writer_flush(&writer);
}

int warmcell_write_files(warmcell_sandbox *sandbox, const struct warmcell_file *files, size_t count,
                         warmcell_list **failures, struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    autofree struct warmcell_file *ours = xcalloc(outcome_admits(&outcome, count) ? count : 0, sizeof *ours);
    for (size_t i = 0; i < count && outcome_is_sound(&outcome); i++)
        if (outcome_take_options(&outcome, &ours[i], sizeof *ours, (const char *)files + i * files->size,
                                 WARMCELL_SET_MODE | WARMCELL_EXCLUSIVE) &&
            (!ours[i].path || (ours[i].length && !ours[i].content)))
            outcome_break(&outcome, RPC_INVALID_ARGUMENT, "file %zu has no path, or a length but no content",
                          i);
    for (size_t i = 0; i < count && outcome_is_sound(&outcome); i++)
        outcome_admits_path(&outcome, ours[i].path);
    if (outcome_is_sound(&outcome))
        write_all_kinds(&outcome, ours, count);
    return outcome_finish(&outcome, failures, error);
}

/* With a slash before any other byte, so that what is below a folder comes right after it. */
static int by_names(const void *left, const void *right)
{
    const unsigned char *a = *(const unsigned char *const *)left;
    const unsigned char *b = *(const unsigned char *const *)right;
    for (; *a && *a == *b; a++)
        b++;
    return (*a == '/' ? 1 : 2 * *a) - (*b == '/' ? 1 : 2 * *b);
}

static bool leads_to(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return length && strncmp(folder, path, length) == 0 && (path[length] == '/' || folder[length - 1] == '/');
}

/* Those that another leads through, or else all the others. */
static void make_folders_of(struct outcome *outcome, const char **sorted, size_t count, bool implied)
{
    struct writer writer;
    writer_init(&writer, outcome);
    for (size_t i = 0; i < count; i++) {
        bool is_last = i + 1 == count;
        if ((is_last || strcmp(sorted[i], sorted[i + 1]) != 0) &&
            implied == (!is_last && leads_to(sorted[i], sorted[i + 1])))
            writer_add(&writer, &(struct warmcell_file){.type = WARMCELL_DIRECTORY, .path = sorted[i]}, NULL);
    }
    writer_flush(&writer);
}

int warmcell_mkdir(warmcell_sandbox *sandbox, const char *const *paths, warmcell_list **failures,
                   struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    size_t count = list_length(paths);
    if (!count || !outcome_admits_paths(&outcome, paths))
        return outcome_finish(&outcome, failures, error);
    autofree const char **sorted = memcpy(xcalloc(count, sizeof *sorted), paths, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_names);

    make_folders_of(&outcome, sorted, count, false);
    if (outcome.list.count) /* then nothing is known of those on the way */
        make_folders_of(&outcome, sorted, count, true);
    return outcome_finish(&outcome, failures, error);
}

int warmcell_remove(warmcell_sandbox *sandbox, const char *const *paths, warmcell_list **failures,
                    struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    size_t count = 0;
    autofree ProtobufCBinaryData *all = rpc_bytes_list(paths, &count);
    PROTO(RemoveRequest) request = PROTO_INIT(REMOVE_REQUEST);
    outcome_admits_paths(&outcome, paths);
    for (size_t sent = 0; sent < count && outcome_is_sound(&outcome); sent += request.n_paths) {
        request.paths = all + sent;
        request.n_paths = paths_in_one_call(request.paths, count - sent);
        automessage PROTO(RemoveResponse) *response =
            rpc_unary(sandbox->client, &RPC_REMOVE, &request, NEVER, &outcome.status);
        for (size_t i = 0; response && i < request.n_paths; i++)
            outcome_note(&outcome, request.paths[i], i < response->n_results ? response->results[i] : NULL);
    }
    return outcome_finish(&outcome, failures, error);
}

int warmcell_rename(warmcell_sandbox *sandbox, const char *old_path, const char *new_path,
                    struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    PROTO(RenameRequest) request = PROTO_INIT(RENAME_REQUEST);
    request.old_path = rpc_bytes(old_path);
    request.new_path = rpc_bytes(new_path);
    automessage PROTO(RenameResponse) *response =
        outcome_admits_path(&outcome, old_path) && outcome_admits_path(&outcome, new_path)
            ? rpc_unary(sandbox->client, &RPC_RENAME, &request, NEVER, &outcome.status)
            : NULL;
    autofree char *both = xformat("%s -> %s", old_path, new_path);
    if (response)
        outcome_note(&outcome, rpc_bytes(both), response->result);
    return outcome_finish(&outcome, NULL, error);
}
