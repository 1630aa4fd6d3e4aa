#include "core/plugin/library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* Whoever owns the running program could change that instead, so `sudo build/warmcell` works. */
static bool is_trusted(uid_t owner)
{
    struct stat program;
    return owner == 0 || owner == geteuid() ||
           (stat("/proc/self/exe", &program) == 0 && owner == program.st_uid);
}

static int check_writers(const struct stat *info, const char *path, struct error *err)
{
    if (info->st_mode & (S_IWGRP | S_IWOTH))
        return error_set(err, EPERM, "%s is writable by other users; run `chmod go-w %s`", path, path);
    if (!is_trusted(info->st_uid))
        return error_set(err, EPERM, "%s is writable by its owner, another user (uid %u); give it to root",
                         path, info->st_uid);
    return 0;
}

static int check_folder_of(const char *path, struct error *err)
{
    autofree char *folder = path_parent(path);
    struct stat info;
    return stat(folder, &info) < 0 ? error_errno(err, "cannot open %s", folder)
                                   : check_writers(&info, folder, err);
}

static int open_trusted(const char *path, struct error *err)
{
    autofree char *real = realpath(path, NULL);
    autoclose int fd = real ? open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW) : -1;
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "cannot open %s", path);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ENOEXEC, "it is not a regular file");
    if (check_writers(&info, real, err) < 0 || check_folder_of(real, err) < 0 ||
        check_folder_of(path, err) < 0)
        return error_result(err);
    return take_fd(&fd);
}

/* dlopen() takes SIGBUS on a file that ends inside a segment, as a copy that was cut short does. */
static bool is_whole_elf(const char *bytes, size_t size)
{
    ElfW(Ehdr) header;
    if (size < sizeof header || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return false;
    memcpy(&header, bytes, sizeof header);
    ElfW(Phdr) segment;
    if (header.e_phoff > size || header.e_phnum > (size - header.e_phoff) / sizeof segment)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        memcpy(&segment, bytes + header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_offset > size || segment.p_filesz > size - segment.p_offset)
            return false;
    }
    return true;
}

static char *name_of(int copy)
{
    return xformat("/proc/self/fd/%d", copy);
}

int library_open(struct library *library, const char *path, struct error *err)
{
    autoclose int fd = open_trusted(path, err);
    if (fd < 0)
        return fd;
    size_t size = 0;
    autofree char *bytes = read_to_end(fd, 256 * MIB, &size);
    if (!bytes)
        return error_errno(err, "cannot read %s", path);
    if (!is_whole_elf(bytes, size))
        return error_set(err, ENOEXEC, "it is not a whole shared object for this machine");

    autofree char *label = path_last_name(path);
    autoclose int copy = memfd_create(strlen(label) < 200 ? label : "plugin", MFD_CLOEXEC);
    if (copy < 0 || write_all(copy, bytes, size) < 0)
        return error_errno(err, "cannot copy %s into memory", path);

    autofree char *name = name_of(copy);
    library->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library->handle) {
        const char *reason = dlerror();
        const char *after_name = text_after(reason, name);
        return error_set(err, ENOEXEC, "%s", after_name ? after_name + strspn(after_name, ": ") : reason);
    }
    library->copy = take_fd(&copy);
    library->digest = hash_bytes(HASH_START, bytes, size);
    return 0;
}

void library_close(struct library *library)
{
    if (!library->handle)
        return;
    dlclose(TAKE(library->handle));

    /* While the code stays loaded, its name must not come to mean another plugin. */
    autofree char *name = name_of(library->copy);
    void *still_loaded = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    if (still_loaded)
        dlclose(still_loaded);
    else
        close(library->copy);
}
