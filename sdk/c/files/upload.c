/* Copies a local file or tree into a sandbox. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/glob.h"
#include "lib/base/mtime.h"
#include "lib/base/path.h"
#include "lib/base/sparse.h"
#include "lib/base/tree.h"
#include "lib/base/walk.h"
#include "sdk/c/files/hard_links.h"
#include "sdk/c/files/writer.h"

/* An entry that is finished after all content: a folder, whose time changes with each entry that is made in
 * it and whose mode may lock its owner out; or a file with several names. */
struct deferred {
    char *local;
    char *remote;
    mode_t mode;
    int64_t mtime;
    uint64_t size;
    size_t first; /* of a file, the index of the name under which it was sent; of a folder, its own */
};

struct upload {
    struct outcome outcome;
    struct writer writer;
    const char *local;
    const char *remote;
    struct strv excluded;
    size_t count;
    void *hard_links;
    struct deferred *deferred;
    size_t deferred_count;
};

static void fail_here(struct upload *upload, const char *local, int code)
{
    outcome_add_failure(&upload->outcome, rpc_bytes(local), code, NULL);
}

/* Returns whether this is the first name of its file. */
static bool defer(struct upload *upload, const char *local, const char *remote, const struct stat *info)
{
    size_t index = upload->deferred_count++;
    if (!(index & (index - 1))) /* at 0, and at each power of two */
        upload->deferred = xrealloc(upload->deferred, 2 * index + 1, sizeof *upload->deferred);
    const struct file_identity identity = {{info->st_dev, info->st_ino}};
    size_t first = S_ISDIR(info->st_mode) ? index : hard_links_first(&upload->hard_links, identity, index);
    upload->deferred[index] = (struct deferred){xstrdup(local), xstrdup(remote),         info->st_mode,
                                                mtime_of(info), (uint64_t)info->st_size, first};
    return first == index;
}

static void upload_file(struct upload *upload, int fd, const char *local, struct warmcell_file *file,
                        const struct stat *info)
{
    if (upload->outcome.guest_is_faithful && info->st_nlink > 1 && !defer(upload, local, file->path, info))
        return;
    const struct copy_details details = {mtime_of(info), sparse_has_holes(info)};
    /* By what it reads, not by its size: the file may be growing, or in /proc. */
    autofree char *content = info->st_size < BATCH_BYTES ? read_to_end(fd, BATCH_BYTES, &file->length) : NULL;
    file->content = content;
    if (content)
        writer_add(&upload->writer, file, &details);
    else if (lseek(fd, 0, SEEK_SET) == 0)
        writer_add_stream(&upload->writer, file, &details, fd, local);
    else
        fail_here(upload, local, errno);
}

static void upload_folder(struct upload *upload, const char *local, struct warmcell_file *file,
                          const struct stat *info)
{
    file->type = WARMCELL_DIRECTORY;
    file->mode |= S_IRWXU;
    writer_add(&upload->writer, file, NULL);
    defer(upload, local, file->path, info);
    if (~info->st_mode & S_IRWXU)
        writer_flush(&upload->writer); /* an earlier copy may have left it locked */
}

static void upload_entry(struct upload *upload, int dir, const char *name, const char *local,
                         const char *remote)
{
    bool is_top = dir == AT_FDCWD;
    struct stat info;
    if (fstatat(dir, name, &info, is_top ? 0 : AT_SYMLINK_NOFOLLOW) < 0) {
        fail_here(upload, local, errno);
        return;
    }
    struct warmcell_file file = {.flags = WARMCELL_SET_MODE, .mode = info.st_mode & ALLPERMS, .path = remote};
    autoclose int fd =
        S_ISREG(info.st_mode)
            ? openat(dir, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (is_top ? 0 : O_NOFOLLOW))
            : -1;
    autofree char *target = S_ISLNK(info.st_mode) ? read_link(dir, name) : NULL;
    if (fd >= 0)
        upload_file(upload, fd, local, &file, &info);
    else if (target)
        writer_add(&upload->writer,
                   &(struct warmcell_file){
                       .type = WARMCELL_SYMLINK, .path = remote, .content = target, .length = strlen(target)},
                   &(struct copy_details){mtime_of(&info)});
    else if (S_ISDIR(info.st_mode))
        upload_folder(upload, local, &file, &info);
    else if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode))
        fail_here(upload, local, errno);
    else
        outcome_add_failure(&upload->outcome, rpc_bytes(local), EINVAL,
                            "it is not a regular file, a folder or a symlink");
}

/* If its first name was not written, an older file may be there, which this one must not stand for. */
static void link_file(struct upload *upload, const struct deferred *entry, void *const *failed)
{
    const struct deferred *first = &upload->deferred[entry->first];
    if (tree_find(failed, first->remote, by_text) || tree_find(failed, first->local, by_text))
        outcome_add_failure(&upload->outcome, rpc_bytes(entry->remote), EIO,
                            "it is a hard link to a file that was not copied");
    else
        writer_add(&upload->writer,
                   &(struct warmcell_file){
                       .path = entry->remote, .content = first->remote, .length = strlen(first->remote)},
                   &(struct copy_details){entry->mtime, .is_hard_link = true});
    outcome_advance(&upload->outcome, entry->size);
}

/* It passes over all but the folders that lock their owner out, or else all but the other folders. */
static void finish_folder(struct upload *upload, const struct deferred *entry, bool locked,
                          void *const *failed)
{
    bool is_locked = ~entry->mode & S_IRWXU;
    if (S_ISDIR(entry->mode) && is_locked == locked && !tree_find(failed, entry->remote, by_text))
        writer_add(&upload->writer,
                   &(struct warmcell_file){.flags = is_locked ? WARMCELL_SET_MODE : 0,
                                           .type = WARMCELL_DIRECTORY,
                                           .mode = entry->mode & ALLPERMS,
                                           .path = entry->remote},
                   &(struct copy_details){entry->mtime});
}

static void finish_deferred(struct upload *upload)
{
    writer_flush(&upload->writer);
    upload->writer.in_order = true;
    void *failed = NULL;
    for (size_t i = 0; i < upload->outcome.list.count; i++)
        tree_add(&failed, upload->outcome.list.entries[i].path, by_text);
    for (size_t i = 0; i < upload->deferred_count; i++)
        if (upload->deferred[i].first != i)
            link_file(upload, &upload->deferred[i], &failed);
    for (size_t i = 0; i < upload->deferred_count; i++) /* the guest is quickest from the top down */
        finish_folder(upload, &upload->deferred[i], false, &failed);
    for (size_t i = upload->deferred_count; i-- > 0;)
        finish_folder(upload, &upload->deferred[i], true, &failed);
    tree_clear(&failed);
}

static enum walk_next measure(void *context, const struct walk_entry *entry)
{
    struct upload *upload = context;
    struct stat info;
    if (entry->error || glob_matches(&upload->excluded, entry->path))
        return WALK_PAST;
    if (upload->outcome.copy.progress && S_ISREG(entry->type) &&
        fstatat(entry->dir, entry->name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        upload->outcome.total += (uint64_t)info.st_size;
    return outcome_admits(&upload->outcome, ++upload->count) ? WALK_ON : WALK_STOP;
}

static enum walk_next send_entry(void *context, const struct walk_entry *entry)
{
    struct upload *upload = context;
    if (glob_matches(&upload->excluded, entry->path))
        return WALK_PAST;
    autofree char *local = path_join(upload->local, entry->path);
    autofree char *remote = path_join(upload->remote, entry->path);
    if (entry->error)
        fail_here(upload, local, entry->error);
    else
        upload_entry(upload, entry->dir, entry->name, local, remote);
    return !outcome_is_sound(&upload->outcome) ? WALK_STOP : strlen(remote) < PATH_MAX ? WALK_ON : WALK_PAST;
}

/* A folder that is there already, such as /tmp, keeps its own mode and time. False when the tree cannot go
 * there. */
static bool place_top(struct upload *upload)
{
    struct outcome *outcome = &upload->outcome;
    PROTO(StatRequest) request = PROTO_INIT(STAT_REQUEST);
    request.path = rpc_bytes(upload->remote);
    request.follow = true;
    automessage PROTO(StatResponse) *response =
        rpc_unary(outcome->sandbox->client, &RPC_STAT, &request, NEVER, &outcome->status);
    const PROTO(FileInfo) *there = response ? response->info : NULL;
    if (!there || (there->error && there->error->code == ENOENT))
        upload_entry(upload, AT_FDCWD, upload->local, upload->local, upload->remote);
    else if (there->error)
        outcome_add_failure(outcome, request.path, there->error->code, there->error->message);
    else if (there->type != WARMCELL__V1__FILE_TYPE__FILE_TYPE_DIRECTORY)
        outcome_add_failure(outcome, request.path, ENOTDIR, "a folder cannot replace a file");
    return outcome_is_sound(outcome) && !outcome->list.count;
}

static void upload_tree(struct upload *upload, int top)
{
    if (walk_tree(top, ".", measure, upload) < 0 ||
        (outcome_is_sound(&upload->outcome) && place_top(upload) &&
         walk_tree(top, ".", send_entry, upload) < 0))
        fail_here(upload, upload->local, errno);
    finish_deferred(upload);
}

int warmcell_upload(warmcell_sandbox *sandbox, const char *local, const char *remote,
                    const struct warmcell_copy_options *options, warmcell_list **failures,
                    struct warmcell_error *error)
{
    struct upload upload = {.outcome.sandbox = sandbox, .local = local, .remote = remote};
    struct outcome *outcome = &upload.outcome;
    writer_init(&upload.writer, outcome);
    outcome_take_options(outcome, &outcome->copy, sizeof outcome->copy, options, 0);
    struct error err;
    for (const char *const *glob = outcome->copy.exclude; glob && *glob; glob++)
        if (glob_add(&upload.excluded, *glob, &err) < 0)
            outcome_break(outcome, err.code == EINVAL ? RPC_INVALID_ARGUMENT : RPC_RESOURCE_EXHAUSTED, "%s",
                          err.text);
    if (!remote[0])
        outcome_break(outcome, RPC_INVALID_ARGUMENT, "the path in the sandbox is empty");
    if (outcome->copy.max_bytes)
        outcome_break(outcome, RPC_INVALID_ARGUMENT, "max_bytes is only for a download");
    outcome_admits_path(outcome, remote);
    outcome_has_faithful_guest(outcome);

    struct stat info;
    autoclose int top = open(local, O_PATH | O_DIRECTORY | O_CLOEXEC);
    outcome->total = top < 0 && stat(local, &info) == 0 ? (uint64_t)info.st_size : 0;
    if (outcome_is_sound(outcome) && top >= 0)
        upload_tree(&upload, top);
    else if (outcome_is_sound(outcome))
        upload_entry(&upload, AT_FDCWD, local, local, remote);
    writer_flush(&upload.writer);

    strv_clear(&upload.excluded);
    hard_links_clear(&upload.hard_links);
    for (size_t i = 0; i < upload.deferred_count; i++) {
        free(upload.deferred[i].local);
        free(upload.deferred[i].remote);
    }
    free(upload.deferred);
    return outcome_finish(outcome, failures, error);
}
