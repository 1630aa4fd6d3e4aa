/* Copies a local file or tree into a sandbox. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/walk.h"
#include "sdk/c/files/writer.h"

struct upload {
    struct outcome outcome;
    struct writer writer;
    const char *local;
    const char *remote;
    struct strv excluded;
    size_t count;
    struct strv locked; /* folders that their owner cannot write get that mode only after their content */
    mode_t *locked_modes;
};

static void fail_here(struct upload *upload, const char *local, int code)
{
    outcome_add_failure(&upload->outcome, rpc_bytes(local), code, NULL);
}

static void upload_file(struct upload *upload, int fd, const char *local, struct warmcell_file *file,
                        size_t size)
{
    /* By what it reads, not by its size: the file may be growing, or in /proc. */
    autofree char *content = size < BATCH_BYTES ? read_to_end(fd, BATCH_BYTES, &file->length) : NULL;
    file->content = content;
    if (content)
        writer_add(&upload->writer, file);
    else if (lseek(fd, 0, SEEK_SET) == 0)
        writer_add_stream(&upload->writer, file, fd, local);
    else
        fail_here(upload, local, errno);
}

static void upload_folder(struct upload *upload, struct warmcell_file *file)
{
    mode_t mode = file->mode;
    file->type = WARMCELL_DIRECTORY;
    file->mode |= S_IRWXU;
    writer_add(&upload->writer, file);
    if (file->mode == mode)
        return;
    writer_flush(&upload->writer); /* an earlier copy may have left it locked */
    upload->locked_modes = xrealloc(upload->locked_modes, upload->locked.count + 1, sizeof mode);
    upload->locked_modes[upload->locked.count] = mode;
    strv_add(&upload->locked, file->path);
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
        upload_file(upload, fd, local, &file, (size_t)info.st_size);
    else if (target)
        writer_add(&upload->writer, &(struct warmcell_file){.type = WARMCELL_SYMLINK,
                                                            .path = remote,
                                                            .content = target,
                                                            .length = strlen(target)});
    else if (S_ISDIR(info.st_mode))
        upload_folder(upload, &file);
    else if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode))
        fail_here(upload, local, errno);
    else
        outcome_add_failure(&upload->outcome, rpc_bytes(local), EINVAL,
                            "it is not a regular file, a folder or a symlink");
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
    return outcome_is_sound(&upload->outcome) ? WALK_ON : WALK_STOP;
}

/* A folder that is there already, such as /tmp, keeps its own mode. False when the tree cannot go there. */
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
    writer_flush(&upload->writer);
    upload->writer.in_order = true;
    for (size_t i = upload->locked.count; i-- > 0;)
        writer_add(&upload->writer, &(struct warmcell_file){.flags = WARMCELL_SET_MODE,
                                                            .type = WARMCELL_DIRECTORY,
                                                            .mode = upload->locked_modes[i],
                                                            .path = upload->locked.items[i]});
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
            outcome_break(outcome, RPC_RESOURCE_EXHAUSTED, "%s", err.text);
    if (!remote[0])
        outcome_break(outcome, RPC_INVALID_ARGUMENT, "the path in the sandbox is empty");

    struct stat info;
    autoclose int top = open(local, O_PATH | O_DIRECTORY | O_CLOEXEC);
    outcome->total = top < 0 && stat(local, &info) == 0 ? (uint64_t)info.st_size : 0;
    if (outcome_is_sound(outcome) && top >= 0)
        upload_tree(&upload, top);
    else if (outcome_is_sound(outcome))
        upload_entry(&upload, AT_FDCWD, local, local, remote);
    writer_flush(&upload.writer);

    strv_clear(&upload.excluded);
    strv_clear(&upload.locked);
    free(upload.locked_modes);
    return outcome_finish(outcome, failures, error);
}
