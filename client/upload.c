/* Copies a local file or tree into a sandbox. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "client/writer.h"

static void note_errno(struct writer *writer, const char *local)
{
    writer_note_failure(writer, local, errno, strerror(errno));
}

static void upload_file(struct writer *writer, const char *local, struct warmcell_file *file, bool follow)
{
    autoclose int fd = open(local, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (follow ? 0 : O_NOFOLLOW));
    if (fd < 0) {
        note_errno(writer, local);
        return;
    }
    /* By what it reads, not by its size: the file may be growing, or in /proc. */
    autofree char *content = file->length < BATCH_BYTES ? read_to_end(fd, BATCH_BYTES, &file->length) : NULL;
    file->content = content;
    if (content)
        writer_add(writer, file);
    else if (lseek(fd, 0, SEEK_SET) == 0)
        writer_add_stream(writer, file, fd, local);
    else
        note_errno(writer, local);
}

static void upload_symlink(struct writer *writer, const char *local, struct warmcell_file *file)
{
    autofree char *target = read_link(AT_FDCWD, local);
    if (!target) {
        note_errno(writer, local);
        return;
    }
    file->type = WARMCELL_SYMLINK;
    file->content = target;
    file->length = strlen(target);
    writer_add(writer, file);
}

static void upload_entry(struct writer *writer, const char *local, const char *remote, bool follow);

static void upload_children(struct writer *writer, const char *local, const char *remote)
{
    autostrv struct strv names = {0};
    if (list_folder(AT_FDCWD, local, &names) < 0)
        note_errno(writer, local);
    for (size_t i = 0; i < names.count && writer->status.code == RPC_OK; i++) {
        autofree char *local_child = path_join(local, names.items[i]);
        autofree char *remote_child = path_join(remote, names.items[i]);
        upload_entry(writer, local_child, remote_child, false);
    }
}

/* A folder that its owner cannot write gets that mode only after its content. */
static void upload_folder(struct writer *writer, const char *local, struct warmcell_file *file)
{
    uint32_t mode = file->mode;
    file->type = WARMCELL_DIRECTORY;
    file->length = 0;
    file->mode |= S_IRWXU;
    writer_add(writer, file);
    upload_children(writer, local, file->path);
    if (file->mode == mode)
        return;
    file->mode = mode;
    writer_add(writer, file);
}

static void upload_entry(struct writer *writer, const char *local, const char *remote, bool follow)
{
    struct stat info;
    if (fstatat(AT_FDCWD, local, &info, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0) {
        note_errno(writer, local);
        return;
    }
    struct warmcell_file file = {.flags = WARMCELL_SET_MODE,
                                 .mode = info.st_mode & ALLPERMS,
                                 .path = remote,
                                 .length = (size_t)info.st_size};
    if (S_ISREG(info.st_mode))
        upload_file(writer, local, &file, follow);
    else if (S_ISDIR(info.st_mode))
        upload_folder(writer, local, &file);
    else if (S_ISLNK(info.st_mode))
        upload_symlink(writer, local, &file);
    else
        writer_note_failure(writer, local, EINVAL, "it is not a regular file, a folder or a symlink");
}

/* A folder that is there already, such as /tmp, keeps its own mode. */
int warmcell_upload(warmcell_sandbox *sandbox, const char *local, const char *remote,
                    struct warmcell_error *error)
{
    struct stat ours;
    struct warmcell_file_info theirs = {.size = sizeof theirs};
    struct warmcell_error unread;
    error = error ? error : &unread;
    if (stat(local, &ours) == 0 && S_ISDIR(ours.st_mode)) {
        int code = warmcell_stat(sandbox, remote, WARMCELL_FOLLOW, &theirs, error);
        if (code && error->os_error != ENOENT)
            return code;
        if (!code && theirs.type != WARMCELL_DIRECTORY) {
            client_error(error, WARMCELL_ERROR_FILE, "%s: a folder cannot replace a file", remote);
            error->os_error = ENOTDIR;
            return WARMCELL_ERROR_FILE;
        }
    }

    struct writer writer = {.sandbox = sandbox};
    if (theirs.type == WARMCELL_DIRECTORY)
        upload_children(&writer, local, remote);
    else
        upload_entry(&writer, local, remote, true);
    return writer_finish(&writer, error);
}
