/* Copies a file or a tree out of a sandbox. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "sdk/c/files/destination.h"
#include "sdk/c/files/reader.h"

struct download {
    struct outcome outcome;
    struct reader reader;
    struct destination destination;
    const char *local;
    char *name; /* of the top, in the destination */
};

static char *local_path(const struct download *download, const struct planned *entry)
{
    return entry->path[0] ? path_join(download->local, entry->path) : xstrdup(download->local);
}

static void fail_here(struct download *download, const struct planned *entry)
{
    int code = errno;
    autofree char *path = local_path(download, entry);
    destination_discard(&download->destination);
    outcome_add_failure(&download->outcome, rpc_bytes(path), code,
                        code == EEXIST  ? "it is not a regular file"
                        : code == ELOOP ? "it is a symlink, which a download does not follow"
                                        : NULL);
}

static void fail_there(void *context, const struct planned *entry, int code, const char *reason)
{
    struct download *download = context;
    autofree char *path = reader_remote_path(&download->reader, entry);
    destination_discard(&download->destination);
    outcome_add_failure(&download->outcome, rpc_bytes(path), code, reason);
}

static bool write_content(void *context, const struct planned *file, ProtobufCBinaryData part, bool is_last)
{
    struct download *download = context;
    const char *path = file->path[0] ? file->path : download->name;
    if (destination_append(&download->destination, path, part.data, part.len) == 0 &&
        (!is_last || destination_publish(&download->destination, path, file->info->mode & ACCESSPERMS) == 0))
        return true;
    fail_here(download, file);
    return false;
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

/* Returns whether it made the top folder, or -1 with errno. An earlier download may have left a symlink at
 * the caller's own path too. */
static int open_destination(struct download *download, bool is_tree)
{
    const char *local = download->local;
    autofree char *parent = path_parent(local);
    struct error err;
    struct stat info;
    if (make_folders(parent, 0755, &err) < 0) {
        errno = err.code;
        return -1;
    }
    if (lstat(local, &info) == 0 && S_ISLNK(info.st_mode)) {
        errno = ELOOP;
        return -1;
    }
    download->name = path_last_name(local);
    bool made = is_tree && mkdir(local, 0700) == 0;
    download->destination.top =
        open(is_tree ? local : parent, O_PATH | O_DIRECTORY | O_CLOEXEC | (is_tree ? O_NOFOLLOW : 0));
    return download->destination.top < 0 ? -1 : made;
}

static void prepare(struct download *download, struct planned *entry)
{
    const PROTO(FileInfo) *info = entry->info;
    if (info->error) {
        fail_there(download, entry, info->error->code, info->error->message);
    } else if (is(entry, WARMCELL_FILE)) {
        entry->target = entry;
        download->outcome.total += info->size;
    } else if (is(entry, WARMCELL_DIRECTORY)) {
        if (entry->path[0] &&
            destination_folder(&download->destination, entry->path, (info->mode & ACCESSPERMS) | S_IRWXU) < 0)
            fail_here(download, entry);
    } else if (!is(entry, WARMCELL_SYMLINK)) {
        fail_there(download, entry, EINVAL, "it is not a regular file, a folder or a symlink");
    }
}

static void make_symlink(struct download *download, const struct planned *entry)
{
    autofree char *target = rpc_text(entry->info->target);
    errno = EINVAL;
    if (!target || destination_symlink(&download->destination, entry->path, target) < 0)
        fail_here(download, entry);
}

static int deepest_first(const void *left, const void *right)
{
    return strcmp(((const struct planned *)right)->path, ((const struct planned *)left)->path);
}

/* A folder that its owner cannot write gets that mode only after its content. The top keeps a mode that it
 * had. */
static void complete(struct download *download, bool made_top)
{
    struct reader *reader = &download->reader;
    qsort(reader->entries, reader->count, sizeof *reader->entries, deepest_first);
    for (const struct planned *entry = reader->entries; entry < reader->entries + reader->count; entry++) {
        mode_t mode = entry->info->mode & ACCESSPERMS;
        if (is(entry, WARMCELL_SYMLINK))
            make_symlink(download, entry);
        else if (is(entry, WARMCELL_DIRECTORY) &&
                 (entry->path[0]
                      ? (~mode & S_IRWXU) && destination_folder(&download->destination, entry->path, mode) < 0
                      : made_top && fchmodat(download->destination.top, ".", mode, 0) < 0))
            fail_here(download, entry);
    }
}

static void copy_out(struct download *download)
{
    struct reader *reader = &download->reader;
    reader_plan(reader, NULL, 0);
    struct planned *top = check_plan(download);
    if (!top)
        return;
    if (top->info->error) {
        prepare(download, top);
        return;
    }
    int made_top = open_destination(download, is(top, WARMCELL_DIRECTORY));
    if (made_top < 0) {
        fail_here(download, top);
        return;
    }
    for (size_t i = 0; i < reader->count; i++)
        prepare(download, &reader->entries[i]);
    reader_run(reader);
    complete(download, made_top);
}

int warmcell_download(warmcell_sandbox *sandbox, const char *remote, const char *local,
                      const struct warmcell_copy_options *options, warmcell_list **failures,
                      struct warmcell_error *error)
{
    struct download download = {
        .outcome.sandbox = sandbox, .destination = {.top = -1, .parent = -1, .draft = -1}, .local = local};
    struct outcome *outcome = &download.outcome;
    download.reader = (struct reader){.outcome = outcome,
                                      .tree = remote,
                                      .content = write_content,
                                      .failed = fail_there,
                                      .context = &download};
    if (outcome_take_options(outcome, &outcome->copy, sizeof outcome->copy, options, 0) &&
        (outcome->copy.exclude || !remote[0] || !local[0]))
        outcome_break(outcome, RPC_INVALID_ARGUMENT, "a download takes two paths, and no globs to exclude");
    if (outcome_is_sound(outcome))
        copy_out(&download);
    reader_clear(&download.reader);
    destination_close(&download.destination);
    free(download.name);
    return outcome_finish(outcome, failures, error);
}
