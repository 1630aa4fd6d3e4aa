#include "programs/guest/files/write.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/mtime.h"
#include "lib/base/random.h"

enum {
    NEW_FILE_MODE = 0644,
    TRUSTED_ROW = 8,
};

static bool has_mode(const PROTO(FileWrite) * file)
{
    return file->permissions_case == WARMCELL__V1__FILE_WRITE__PERMISSIONS_MODE;
}

static bool has_mtime(const PROTO(FileWrite) * file)
{
    return file->time_case == WARMCELL__V1__FILE_WRITE__TIME_MTIME_NS;
}

static int set_any_mtime(int dir, const char *name, const PROTO(FileWrite) * file)
{
    return has_mtime(file) ? mtime_set(dir, name, file->mtime_ns) : 0;
}

/* A count, since each system call is dear under gVisor. */
void temporary_name(char name[static TEMPORARY_NAME_SIZE])
{
    static _Thread_local uint64_t count;
    if (!count)
        random_bytes(&count, sizeof count);
    snprintf(name, TEMPORARY_NAME_SIZE, ".warmcell-%016" PRIx64, count++);
}

static int locate(const struct roots *roots, const PROTO(FileWrite) * file, int flags,
                  struct location *location, struct error *err)
{
    autofree char *path = rpc_text(file->path);
    if (!path)
        return error_set(err, EINVAL, "the path has a NUL byte");
    if (file->base.n_unknown_fields)
        return error_set(err, ENOTSUP, "the write uses a feature that this sandbox's guest is too old for");
    /* Found out here, before the walk makes a folder of the last name. */
    if (file->type != WARMCELL__V1__FILE_TYPE__FILE_TYPE_DIRECTORY && path[0] &&
        path[strlen(path) - 1] == '/')
        return error_plain(err, EISDIR);
    return resolve(roots, path, flags | RESOLVE_MAKE_PARENTS, location, err);
}

void draft_discard(struct draft *draft, const struct location *location)
{
    if (draft->fd >= 0)
        unlinkat(location->dir, draft->name, 0);
    close_at(&draft->fd);
}

static int abandon(struct draft *draft, const struct location *location, struct error *err)
{
    int code = errno;
    draft_discard(draft, location);
    return error_plain(err, code);
}

/* `mode` is for a write that sets none. */
static int draft_open(struct draft *draft, const PROTO(FileWrite) * file, mode_t mode,
                      const struct location *location, struct error *err)
{
    draft->mode = (has_mode(file) ? file->mode : mode) & ALLPERMS;
    draft->has_mtime = has_mtime(file);
    draft->mtime = file->mtime_ns;
    draft->is_sparse = file->sparse;
    temporary_name(draft->name);
    draft->fd = openat(location->dir, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, draft->mode);
    return draft->fd < 0 ? error_plain(err, errno) : draft_append(draft, location, 0, file->content, err);
}

int draft_begin(struct draft *draft, const struct roots *roots, const PROTO(FileWrite) * file,
                struct location *location, struct error *err)
{
    *draft = (struct draft){.fd = -1};
    struct stat old = {0};
    bool exists = false;
    /* Few paths end in a symlink, so the first try does not look for one. */
    for (int try = 0; try == 0 || (try == 1 && exists && S_ISLNK(old.st_mode)); try++) {
        if (locate(roots, file, try ? RESOLVE_FOLLOW : 0, location, err) < 0)
            return error_result(err);
        exists = fstatat(location->dir, location->name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    }
    if (exists && !S_ISREG(old.st_mode))
        return refuse_irregular(old.st_mode, err);

    /* A rename would not ask. A write that sets the mode stands for a chmod too. */
    if (exists && !has_mode(file) && !(old.st_mode & (old.st_uid == COMMAND_UID ? S_IWUSR : S_IWOTH)))
        return error_plain(err, EACCES);

    draft->replaces = exists;
    return draft_open(draft, file, exists ? old.st_mode : NEW_FILE_MODE, location, err);
}

int draft_append(struct draft *draft, const struct location *location, uint64_t hole,
                 ProtobufCBinaryData content, struct error *err)
{
    if (hole && !draft->is_sparse) {
        draft_discard(draft, location);
        return error_set(err, EINVAL, "only a sparse file can have a hole");
    }
    int result = draft->is_sparse ? sparse_append(draft->fd, &draft->end, hole, content.data, content.len)
                                  : write_all(draft->fd, content.data, content.len);
    return result < 0 ? abandon(draft, location, err) : 0;
}

static int draft_rename(struct draft *draft, const struct location *location, unsigned flags,
                        struct error *err)
{
    /* Writing clears the set-id bits. */
    if (sparse_finish(draft->fd, &draft->end) < 0 ||
        ((draft->mode & ~ACCESSPERMS) && fchmod(draft->fd, draft->mode) < 0) ||
        (draft->has_mtime && mtime_set(draft->fd, NULL, draft->mtime) < 0) ||
        renameat2(location->dir, draft->name, location->dir, location->name, flags) < 0)
        return abandon(draft, location, err);
    return 0;
}

int draft_publish(struct draft *draft, const struct location *location, struct error *err)
{
    int result = draft_rename(draft, location, 0, err);
    close_at(&draft->fd);
    return result;
}

/* Once several files in a row were new, it does not look whether the next is there: the rename finds out.
 * Whatever goes wrong then, the file is written again with care. */
static int write_regular(const struct roots *roots, const PROTO(FileWrite) * file, struct writing *writing,
                         struct error *err)
{
    struct location *location = &writing->location;
    struct draft draft = {.fd = -1};
    if (writing->new_in_a_row < TRUSTED_ROW || locate(roots, file, 0, location, err) < 0 ||
        draft_open(&draft, file, NEW_FILE_MODE, location, err) < 0 ||
        draft_rename(&draft, location, RENAME_NOREPLACE, err) < 0) {
        unsigned before = writing->new_in_a_row % TRUSTED_ROW;
        writing->new_in_a_row = 0;
        if (draft_begin(&draft, roots, file, location, err) < 0 || draft_rename(&draft, location, 0, err) < 0)
            return error_result(err);
        writing->new_in_a_row = draft.replaces ? 0 : before + 1;
    }
    close(draft.fd);
    return 0;
}

static int write_folder(const struct roots *roots, const PROTO(FileWrite) * file, struct location *location,
                        struct error *err)
{
    if (locate(roots, file, RESOLVE_FOLLOW, location, err) < 0)
        return error_result(err);
    mode_t mode = has_mode(file) ? file->mode & ALLPERMS : 0755;
    bool made = mkdirat(location->dir, location->name, mode) == 0;
    if (made && !(mode & ~ACCESSPERMS) && !has_mtime(file))
        return 0;
    if (!made && errno != EEXIST)
        return error_plain(err, errno);

    autoclose int fd =
        has_mode(file) ? open_real_folder(location->dir, location->name)
                       : openat(location->dir, location->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_plain(err, errno == ENOTDIR ? EEXIST : errno);
    if (set_any_mtime(location->dir, location->name, file) < 0 || (has_mode(file) && fchmod(fd, mode) < 0))
        return error_plain(err, errno);
    return 0;
}

static int write_symlink(const struct roots *roots, const PROTO(FileWrite) * file, struct location *location,
                         struct error *err)
{
    autofree char *target = rpc_text(file->content);
    if (!target)
        return error_set(err, EINVAL, "the target has a NUL byte");
    if (locate(roots, file, 0, location, err) < 0)
        return error_result(err);

    if (file->exclusive)
        return symlinkat(target, location->dir, location->name) < 0 ||
                       set_any_mtime(location->dir, location->name, file) < 0
                   ? error_plain(err, errno)
                   : 0;
    char name[TEMPORARY_NAME_SIZE];
    temporary_name(name);
    if (symlinkat(target, location->dir, name) < 0)
        return error_plain(err, errno);
    if (set_any_mtime(location->dir, name, file) == 0 &&
        renameat(location->dir, name, location->dir, location->name) == 0)
        return 0;
    int code = errno;
    unlinkat(location->dir, name, 0);
    return error_plain(err, code);
}

static int write_hard_link(const struct roots *roots, const PROTO(FileWrite) * file,
                           struct location *location, struct error *err)
{
    autolocation struct location source = LOCATION_INIT;
    struct stat info;
    if (resolve_bytes(roots, file->content, RESOLVE_FOLLOW, &source, err) < 0)
        return error_result(err);
    if (fstatat(source.dir, source.name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return error_plain(err, errno);
    if (!S_ISREG(info.st_mode))
        return refuse_irregular(info.st_mode, err);
    if (locate(roots, file, RESOLVE_FOLLOW, location, err) < 0)
        return error_result(err);
    if (fstatat(location->dir, location->name, &info, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(info.st_mode))
        return refuse_irregular(info.st_mode, err);

    char name[TEMPORARY_NAME_SIZE];
    temporary_name(name);
    if (linkat(source.dir, source.name, location->dir, name, 0) < 0)
        return error_plain(err, errno);
    int code = renameat(location->dir, name, location->dir, location->name) < 0 ? errno : 0;
    unlinkat(location->dir, name, 0); /* a rename onto another name of the same file leaves both */
    return code ? error_plain(err, code) : 0;
}

int write_entry(const struct roots *roots, const PROTO(FileWrite) * file, struct writing *writing,
                struct error *err)
{
    switch (file->type) {
    case WARMCELL__V1__FILE_TYPE__FILE_TYPE_UNSPECIFIED:
    case WARMCELL__V1__FILE_TYPE__FILE_TYPE_FILE:
        return file->hard_link ? write_hard_link(roots, file, &writing->location, err)
                               : write_regular(roots, file, writing, err);
    case WARMCELL__V1__FILE_TYPE__FILE_TYPE_DIRECTORY:
        return write_folder(roots, file, &writing->location, err);
    case WARMCELL__V1__FILE_TYPE__FILE_TYPE_SYMLINK:
        return write_symlink(roots, file, &writing->location, err);
    default:
        return error_set(err, EINVAL, "only files, directories and symlinks can be written");
    }
}
