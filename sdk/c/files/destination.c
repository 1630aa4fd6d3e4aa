#include "sdk/c/files/destination.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/mtime.h"
#include "lib/base/path.h"
#include "lib/base/random.h"
#include "lib/base/sparse.h"
#include "sdk/c/files/outcome.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define OWN_DESCRIPTORS "/proc/self/fd"

struct destination {
    pthread_mutex_t lock; /* against warmcell_abandon_downloads() */
    int top;
    char *made_top; /* its path, if it was missing */
    int folder;     /* that was entered last, or -1 */
    char *folder_path;

    /* A draft has no name where the file system allows that, so that not even SIGKILL leaves a part. */
    bool has_unnamed_files;
    int draft;
    struct sparse_end end;
    char temporary[32]; /* a name in `folder`, or empty */

    struct strv added; /* oldest first */
    LIST_ENTRY(destination) link;
};

static pthread_mutex_t open_ones_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, destination) open_ones;

static void unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Until the end of the block. */
#define HOLD(mutex) \
    __attribute__((cleanup(unlock))) pthread_mutex_t *held = (mutex); \
    pthread_mutex_lock(held)

bool destination_admits(const char *path)
{
    for (size_t length = 0;; path += length + 1) {
        length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length) /* empty, "." or ".." */
            return false;
        if (!path[length])
            return true;
    }
}

/* `name` is the end of `path`. A plan's paths can imply far more folders than it has entries. */
static int open_folder(struct destination *self, int dir, const char *path, const char *name, bool make)
{
    int fd = openat(dir, name, FOLDER_FLAGS);
    if (fd >= 0 || errno != ENOENT || !make)
        return fd;
    errno = EDQUOT;
    if (self->added.count < MOST_PATHS && mkdirat(dir, name, 0700) == 0)
        strv_add(&self->added, path);
    else if (errno != EEXIST)
        return -1;
    return openat(dir, name, FOLDER_FLAGS);
}

/* Makes the first `length` bytes of `path` the current folder. One below the last costs only the steps
 * between. */
static int enter(struct destination *self, const char *path, size_t length, bool make)
{
    autofree char *wanted = xstrndup(path, length);
    bool is_below = self->folder >= 0 && self->folder_path[0] && path_is_within(wanted, self->folder_path);
    if (self->folder >= 0 && strcmp(wanted, self->folder_path) == 0)
        return 0;
    autoclose int last = take_fd(&self->folder);
    autoclose int dir = is_below ? take_fd(&last) : fcntl(self->top, F_DUPFD_CLOEXEC, 0);
    for (size_t at = is_below ? strlen(self->folder_path) + 1 : 0, end = 0; at < length && dir >= 0;
         at = end + 1) {
        autoclose int above = dir;
        end = at + strcspn(wanted + at, "/");
        wanted[end] = '\0';
        dir = open_folder(self, above, wanted, wanted + at, make);
        wanted[end] = end < length ? '/' : '\0';
    }
    free(self->folder_path);
    self->folder_path = TAKE(wanted);
    self->folder = take_fd(&dir);
    return self->folder < 0 ? -1 : 0;
}

/* Returns the last name, or NULL. */
static const char *enter_parent(struct destination *self, const char *path, bool make)
{
    const char *slash = strrchr(path, '/');
    return enter(self, path, slash ? (size_t)(slash - path) : 0, make) < 0 ? NULL : slash ? slash + 1 : path;
}

int destination_folder(struct destination *self, const char *path, mode_t mode)
{
    HOLD(&self->lock);
    return enter(self, path, strlen(path), true) < 0 ? -1 : fchmodat(self->folder, ".", mode, 0);
}

int destination_folder_time(struct destination *self, const char *path, int64_t mtime)
{
    HOLD(&self->lock);
    return enter(self, path, strlen(path), true) < 0 ? -1 : mtime_set(self->folder, ".", mtime);
}

static const char *new_temporary(struct destination *self)
{
    random_hex(stpcpy(self->temporary, ".warmcell-"), 16);
    return self->temporary;
}

/* Keeps errno, and returns -1. */
static int discard(struct destination *self)
{
    int code = errno;
    if (self->temporary[0])
        unlinkat(self->folder, self->temporary, 0);
    self->temporary[0] = '\0';
    close_at(&self->draft);
    errno = code;
    return -1;
}

void destination_discard(struct destination *self)
{
    if (!self)
        return;
    HOLD(&self->lock);
    discard(self);
}

/* A device is never replaced, or a copy to /dev/null as root would remove that. */
static int put_in_place(struct destination *self, const char *path, const char *name)
{
    struct stat old;
    bool exists = fstatat(self->folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    bool is_special = exists && !S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode) && !S_ISDIR(old.st_mode);
    errno = EEXIST;
    if (is_special || renameat(self->folder, self->temporary, self->folder, name) < 0)
        return discard(self);
    if (!exists)
        strv_add(&self->added, path);
    discard(self); /* a rename onto another name of the same file leaves both */
    return 0;
}

int destination_symlink(struct destination *self, const char *path, const char *target, int64_t mtime)
{
    HOLD(&self->lock);
    const char *name = enter_parent(self, path, true);
    if (!name || symlinkat(target, self->folder, new_temporary(self)) < 0 ||
        mtime_set(self->folder, self->temporary, mtime) < 0)
        return discard(self);
    return put_in_place(self, path, name);
}

/* Gives a file the name, in the current folder, by way of a temporary one only if that name is taken. */
static int link_in_place(struct destination *self, int from, const char *source, int flags, const char *path,
                         const char *name)
{
    if (linkat(from, source, self->folder, name, flags) == 0) {
        strv_add(&self->added, path);
        return 0;
    }
    if (errno != EEXIST || linkat(from, source, self->folder, new_temporary(self), flags) < 0)
        return discard(self);
    return put_in_place(self, path, name);
}

int destination_hard_link(struct destination *self, const char *path, const char *first)
{
    HOLD(&self->lock);
    const char *source = enter_parent(self, first, false);
    autoclose int from = source ? fcntl(self->folder, F_DUPFD_CLOEXEC, 0) : -1;
    const char *name = from < 0 ? NULL : enter_parent(self, path, true);
    return name ? link_in_place(self, from, source, 0, path, name) : -1;
}

static int begin_draft(struct destination *self, const char *path)
{
    if (!enter_parent(self, path, true))
        return -1;
    self->end = (struct sparse_end){0};
    if (self->has_unnamed_files)
        self->draft = openat(self->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (self->draft < 0)
        self->draft =
            openat(self->folder, new_temporary(self), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return self->draft < 0 ? discard(self) : 0;
}

int destination_append(struct destination *self, const char *path, uint64_t hole, const void *data,
                       size_t size)
{
    HOLD(&self->lock);
    if (self->draft < 0 && begin_draft(self, path) < 0)
        return -1;
    return sparse_append(self->draft, &self->end, hole, data, size);
}

int destination_publish(struct destination *self, const char *path, mode_t mode, int64_t mtime)
{
    HOLD(&self->lock);
    const char *name = enter_parent(self, path, true);
    if (!name || sparse_finish(self->draft, &self->end) < 0 || fchmod(self->draft, mode) < 0 ||
        mtime_set(self->draft, NULL, mtime) < 0)
        return discard(self);
    if (self->temporary[0]) /* a network file system reports a full disk at the close */
        return close(take_fd(&self->draft)) < 0 ? discard(self) : put_in_place(self, path, name);
    autoclose int draft = take_fd(&self->draft);
    autofree char *source = xformat(OWN_DESCRIPTORS "/%d", draft);
    return link_in_place(self, AT_FDCWD, source, AT_SYMLINK_FOLLOW, path, name);
}

/* An earlier download may have left a symlink at the caller's own path too. */
struct destination *destination_open(const char *local, bool is_tree)
{
    autofree char *parent = path_parent(local);
    struct error err;
    struct stat info;
    if (make_folders(parent, 0755, &err) < 0) {
        errno = err.code;
        return NULL;
    }
    if (lstat(local, &info) == 0 && S_ISLNK(info.st_mode)) {
        errno = ELOOP;
        return NULL;
    }
    HOLD(&open_ones_lock);
    bool made = is_tree && mkdir(local, 0700) == 0;
    int top = is_tree ? open(local, FOLDER_FLAGS) : open(parent, FOLDER_FLAGS & ~O_NOFOLLOW);
    if (top < 0)
        return NULL;
    struct destination *self = xmalloc(sizeof *self);
    *self = (struct destination){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .top = top,
                                 .made_top = made ? path_absolute(local) : NULL,
                                 .folder = -1,
                                 .has_unnamed_files = access(OWN_DESCRIPTORS, X_OK) == 0,
                                 .draft = -1};
    LIST_INSERT_HEAD(&open_ones, self, link);
    return self;
}

bool destination_made_top(const struct destination *self)
{
    return self->made_top;
}

/* A folder in which someone else has put a file meanwhile stays. */
static void take_back(struct destination *self)
{
    discard(self);
    for (size_t i = self->added.count; i-- > 0;) {
        const char *name = enter_parent(self, self->added.items[i], false);
        if (name && unlinkat(self->folder, name, 0) < 0)
            unlinkat(self->folder, name, AT_REMOVEDIR);
    }
    if (self->made_top)
        rmdir(self->made_top);
}

void destination_close(struct destination *self, bool keep)
{
    if (!self)
        return;
    HOLD(&open_ones_lock);
    LIST_REMOVE(self, link);
    discard(self);
    if (!keep)
        take_back(self);
    close_at(&self->top);
    close_at(&self->folder);
    strv_clear(&self->added);
    free(self->folder_path);
    free(self->made_top);
    free(self);
}

/* The locks are never released. */
void warmcell_abandon_downloads(void)
{
    pthread_mutex_lock(&open_ones_lock);
    for (struct destination *self = LIST_FIRST(&open_ones); self; self = LIST_NEXT(self, link)) {
        pthread_mutex_lock(&self->lock);
        take_back(self);
    }
}
