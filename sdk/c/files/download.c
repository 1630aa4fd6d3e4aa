/* Copies a file or a tree out of a sandbox. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/path.h"
#include "lib/base/units.h"
#include "sdk/c/files/destination.h"
#include "sdk/c/files/hard_links.h"
#include "sdk/c/files/reader.h"

#define UNKNOWN_DISK GIB /* the default of 0.1.0, whose manager does not tell it */

/* What has become of an entry of the plan. */
struct copied {
    const struct planned *entry;
    const struct copied *first; /* for a further name of a file, the name under which it is read */
    bool is_there;
};

struct download {
    struct outcome outcome;
    struct reader reader;
    struct destination *destination;
    struct copied *copied; /* one for each entry of the reader */
    const char *local;
    char *name; /* of the top, in the destination */
    uint64_t max_bytes;
    uint64_t received;
};

static char *local_path(const struct download *download, const struct planned *entry)
{
    return entry->path[0] ? path_join(download->local, entry->path) : xstrdup(download->local);
}

static void fail_here(struct download *download, const struct planned *entry)
{
    int code = errno;
    autofree char *path = local_path(download, entry);
    destination_discard(download->destination);
    outcome_add_failure(&download->outcome, rpc_bytes(path), code,
                        code == EEXIST  ? "it is not a regular file"
                        : code == ELOOP ? "it is a symlink, which a download does not follow"
                                        : NULL);
}

static void fail_there(void *context, const struct planned *entry, int code, const char *reason)
{
    struct download *download = context;
    autofree char *path = reader_remote_path(&download->reader, entry);
    destination_discard(download->destination);
    outcome_add_failure(&download->outcome, rpc_bytes(path), code, reason);
}

/* Holes count too, since not every file system has them. */
static bool count_bytes(struct download *download, uint64_t *sum, uint64_t bytes)
{
    if (bytes > download->max_bytes - *sum)
        outcome_break(&download->outcome, RPC_RESOURCE_EXHAUSTED,
                      "the download is larger than its limit of %" PRIu64
                      " bytes%s; raise max_bytes (--max-bytes)",
                      download->max_bytes, download->outcome.copy.max_bytes ? "" : ", the sandbox's disk");
    else
        *sum += bytes;
    return outcome_is_sound(&download->outcome);
}

static bool write_content(void *context, const struct planned *file, struct part part)
{
    struct download *download = context;
    const char *path = file->path[0] ? file->path : download->name;
    if (!count_bytes(download, &download->received, part.hole) ||
        !count_bytes(download, &download->received, part.data.len))
        return false;
    if (destination_append(download->destination, path, part.hole, part.data.data, part.data.len) < 0 ||
        (part.is_last && destination_publish(download->destination, path, file->info->mode & ACCESSPERMS,
                                             file->info->mtime_ns) < 0)) {
        fail_here(download, file);
        return false;
    }
    ((struct copied *)file->target)->is_there = part.is_last;
    return true;
}

static bool is(const struct planned *entry, uint32_t type)
{
    return !entry->info->error && entry->info->type == type;
}

/* Returns the top. A plan with a bad path is refused whole, before anything is written. */
static struct planned *check_plan(struct download *download)
{
    const struct reader *reader = &download->reader;
    struct planned *top = NULL;
    for (size_t i = 0; i < reader->count && outcome_is_sound(&download->outcome); i++) {
        struct planned *entry = &reader->entries[i];
        if (!entry->path[0] && !top)
            top = entry;
        else if (!destination_admits(entry->path))
            outcome_break(&download->outcome, RPC_INTERNAL,
                          "the guest sent the path \"%.300s\", which leads out of the destination",
                          entry->path);
    }
    if (!top ||
        !(top->info->error || is(top, WARMCELL_DIRECTORY) || (is(top, WARMCELL_FILE) && reader->count == 1)))
        outcome_break(&download->outcome, RPC_INTERNAL,
                      "the guest's plan is not that of one file or one tree");
    return outcome_is_sound(&download->outcome) ? top : NULL;
}

static void find_first_name(struct download *download, void **table, struct copied *file)
{
    const PROTO(FileInfo) *info = file->entry->info;
    if (!info->inode)
        return;
    const struct file_identity identity = {{info->inode->device, info->inode->number}};
    const struct copied *first =
        &download->copied[hard_links_first(table, identity, (uint64_t)(file - download->copied))];
    file->first = first == file ? NULL : first;
}

/* Each file is read once, under the first of its names. Returns whether the download may begin. */
static bool choose_files(struct download *download)
{
    struct reader *reader = &download->reader;
    download->copied = xcalloc(reader->count, sizeof *download->copied);
    void *table = NULL;
    for (size_t i = 0; i < reader->count && outcome_is_sound(&download->outcome); i++) {
        struct planned *entry = &reader->entries[i];
        download->copied[i].entry = entry;
        if (!is(entry, WARMCELL_FILE))
            continue;
        find_first_name(download, &table, &download->copied[i]);
        if (!download->copied[i].first && count_bytes(download, &download->outcome.total, entry->info->size))
            entry->target = &download->copied[i];
    }
    hard_links_clear(&table);
    return outcome_is_sound(&download->outcome);
}

static void prepare(struct download *download, struct copied *copied)
{
    const struct planned *entry = copied->entry;
    const PROTO(FileInfo) *info = entry->info;
    if (info->error) {
        fail_there(download, entry, info->error->code, info->error->message);
    } else if (is(entry, WARMCELL_DIRECTORY) && !entry->path[0]) {
        copied->is_there = destination_made_top(download->destination); /* else it keeps its mode and time */
    } else if (is(entry, WARMCELL_DIRECTORY)) {
        copied->is_there =
            destination_folder(download->destination, entry->path, (info->mode & ACCESSPERMS) | S_IRWXU) == 0;
        if (!copied->is_there)
            fail_here(download, entry);
    } else if (!is(entry, WARMCELL_FILE) && !is(entry, WARMCELL_SYMLINK)) {
        fail_there(download, entry, EINVAL, "it is not a regular file, a folder or a symlink");
    }
}

static void make_hard_link(struct download *download, const struct copied *copied)
{
    if (!copied->first)
        return;
    if (!copied->first->is_there)
        fail_there(download, copied->entry, EIO, "it is a hard link to a file that was not copied");
    else if (destination_hard_link(download->destination, copied->entry->path, copied->first->entry->path) <
             0)
        fail_here(download, copied->entry);
}

static void make_symlink(struct download *download, const struct copied *copied)
{
    const struct planned *entry = copied->entry;
    if (!is(entry, WARMCELL_SYMLINK))
        return;
    autofree char *target = rpc_text(entry->info->target);
    errno = EINVAL;
    if (!target || destination_symlink(download->destination, entry->path, target, entry->info->mtime_ns) < 0)
        fail_here(download, entry);
}

static void set_folder_time(struct download *download, const struct copied *copied)
{
    const struct planned *entry = copied->entry;
    if (copied->is_there && is(entry, WARMCELL_DIRECTORY) &&
        destination_folder_time(download->destination, entry->path, entry->info->mtime_ns) < 0)
        fail_here(download, entry);
}

static void for_each_entry(struct download *download, void (*step)(struct download *, const struct copied *))
{
    for (size_t i = 0; i < download->reader.count; i++)
        step(download, &download->copied[i]);
}

static int deepest_first(const void *left, const void *right)
{
    return strcmp(((const struct copied *)right)->entry->path, ((const struct copied *)left)->entry->path);
}

/* The top, and a folder that its owner cannot write, get their modes only after their content. */
static void set_last_mode(struct download *download, const struct copied *copied)
{
    const struct planned *entry = copied->entry;
    mode_t mode = entry->info->mode & ACCESSPERMS;
    if (copied->is_there && is(entry, WARMCELL_DIRECTORY) && (!entry->path[0] || (~mode & S_IRWXU)) &&
        destination_folder(download->destination, entry->path, mode) < 0)
        fail_here(download, entry);
}

static void copy_out(struct download *download)
{
    struct reader *reader = &download->reader;
    reader_plan(reader, NULL, 0);
    struct planned *top = check_plan(download);
    if (top && top->info->error)
        fail_there(download, top, top->info->error->code, top->info->error->message);
    if (!top || top->info->error || !choose_files(download))
        return;
    download->name = path_last_name(download->local);
    download->destination = destination_open(download->local, is(top, WARMCELL_DIRECTORY));
    if (!download->destination) {
        fail_here(download, top);
        return;
    }
    for (size_t i = 0; i < reader->count; i++)
        prepare(download, &download->copied[i]);
    reader_run(reader);
    if (!outcome_is_sound(&download->outcome))
        return;
    for_each_entry(download, make_hard_link);
    for_each_entry(download, make_symlink);
    for_each_entry(download, set_folder_time);
    qsort(download->copied, reader->count, sizeof *download->copied, deepest_first);
    for_each_entry(download, set_last_mode);
}

int warmcell_download(warmcell_sandbox *sandbox, const char *remote, const char *local,
                      const struct warmcell_copy_options *options, warmcell_list **failures,
                      struct warmcell_error *error)
{
    struct download download = {.outcome.sandbox = sandbox, .local = local};
    struct outcome *outcome = &download.outcome;
    download.reader = (struct reader){.outcome = outcome,
                                      .tree = remote,
                                      .content = write_content,
                                      .failed = fail_there,
                                      .context = &download,
                                      .takes_holes = true};
    if (outcome_take_options(outcome, &outcome->copy, sizeof outcome->copy, options, 0) &&
        (outcome->copy.exclude || !remote[0] || !local[0]))
        outcome_break(outcome, RPC_INVALID_ARGUMENT, "a download takes two paths, and no globs to exclude");
    /* The manager's word, since the guest's would bound nothing. */
    int64_t disk = sandbox->grant.disk > 0 ? sandbox->grant.disk : UNKNOWN_DISK;
    download.max_bytes = outcome->copy.max_bytes ? outcome->copy.max_bytes : (uint64_t)disk;
    if (outcome_admits_path(outcome, remote))
        copy_out(&download);
    destination_close(download.destination, outcome_is_sound(outcome));
    reader_clear(&download.reader);
    free(download.copied);
    free(download.name);
    return outcome_finish(outcome, failures, error);
}
