#include "programs/guest/files/resolve.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

enum {
    MAX_SYMLINKS = 40,
    MAX_STEPS = 100000, /* each ".." starts again from the top */
};

int roots_open(struct roots *roots, const struct settings *settings, struct error *err)
{
    const struct strv *paths = &settings->file_roots;
    const char *home = strv_get_pair(&settings->env, "HOME");
    *roots = (struct roots){.paths = paths,
                            .descriptors = xcalloc(paths->count, sizeof(int)),
                            .home = home && home[0] == '/' ? home : paths->items[0]};
    for (size_t i = 0; i < paths->count; i++) {
        roots->descriptors[i] = open(paths->items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (roots->descriptors[i] < 0)
            return error_errno(err, "cannot open the file root %s", paths->items[i]);
    }
    return 0;
}

char *roots_absolute(const struct roots *roots, const char *path)
{
    return path_starts_at_home(path) ? xformat("%s%s", roots->home, path + 1)
                                     : path_from(roots->paths->items[0], path);
}

void location_clear(struct location *location)
{
    close_at(&location->dir);
    close_at(&location->parent);
    location->folder[0] = '\0';
}

/* Above the roots, `at->dir` is -1 and names are only compared with those of the roots. */
struct walk {
    const struct roots *roots;
    struct location *at;
    char *path;
    const char *rest; /* of `path` */
    int symlinks;
    struct error *err;
};

static int fail(struct walk *walk, int code)
{
    return error_plain(walk->err, code);
}

static int fail_outside(struct walk *walk)
{
    autofree char *roots = text_join(strv_items(walk->roots->paths));
    return error_set(walk->err, EACCES, "it is outside the file roots, which are %s", roots);
}

/* Goes on with `head` in front of the rest. */
static void redirect(struct walk *walk, const char *head)
{
    autofree char *before = walk->path;
    walk->rest = walk->path = *walk->rest ? xformat("%s/%s", head, walk->rest) : xstrdup(head);
    if (head[0] == '/')
        location_clear(walk->at);
}

/* Returns 1 when the name is a symlink, which the walk now follows. */
static int follow(struct walk *walk)
{
    autofree char *target = read_link(walk->at->dir, walk->at->name);
    if (!target)
        return 0;
    if (++walk->symlinks > MAX_SYMLINKS)
        return fail(walk, ELOOP);
    redirect(walk, target);
    return 1;
}

static int open_child(const struct location *at, bool make)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(at->dir, at->name, flags);
    if (fd >= 0 || errno != ENOENT || !make || (mkdirat(at->dir, at->name, 0755) < 0 && errno != EEXIST))
        return fd;
    return openat(at->dir, at->name, flags);
}

static int descend_above_roots(struct walk *walk)
{
    struct location *at = walk->at;
    const struct strv *paths = walk->roots->paths;
    bool on_the_way = false;
    for (size_t i = 0; i < paths->count; i++) {
        if (strcmp(paths->items[i], at->folder) == 0) {
            at->dir = fcntl(walk->roots->descriptors[i], F_DUPFD_CLOEXEC, 0);
            return at->dir < 0 ? fail(walk, errno) : 0;
        }
        on_the_way |= path_is_within(paths->items[i], at->folder);
    }
    return on_the_way ? 0 : fail_outside(walk);
}

static int descend(struct walk *walk, bool make)
{
    struct location *at = walk->at;
    size_t length = strlen(at->folder);
    if (length + strlen(at->name) + 2 > sizeof at->folder)
        return fail(walk, ENAMETOOLONG);

    int child = at->dir < 0 ? -1 : open_child(at, make);
    if (at->dir >= 0 && child < 0) {
        int code = errno;
        int followed = follow(walk);
        return followed ? followed : fail(walk, code);
    }
    stpcpy(stpcpy(at->folder + length, "/"), at->name);
    close_at(&at->parent);
    at->parent = at->dir;
    at->dir = child;
    return child < 0 ? descend_above_roots(walk) : 0;
}

/* Returns 1 at the end of the walk. */
static int step(struct walk *walk, int flags)
{
    struct location *at = walk->at;
    walk->rest += strspn(walk->rest, "/");
    size_t length = strcspn(walk->rest, "/");
    if (length > NAME_MAX)
        return fail(walk, ENAMETOOLONG);
    snprintf(at->name, sizeof at->name, "%.*s", (int)length, walk->rest);
    walk->rest += length;

    if (!length) {
        stpcpy(at->name, ".");
        return at->dir < 0 ? fail_outside(walk) : 1;
    }
    if (strcmp(at->name, ".") == 0)
        return 0;
    if (strcmp(at->name, "..") == 0) {
        autofree char *parent = path_parent(at->folder[0] ? at->folder : "/");
        redirect(walk, parent);
        return 0;
    }
    if (at->dir < 0 || *walk->rest)
        return descend(walk, flags & RESOLVE_MAKE_PARENTS) < 0 ? error_result(walk->err) : 0;

    int followed = flags & RESOLVE_FOLLOW ? follow(walk) : 0;
    return followed < 0 ? followed : !followed;
}

static bool leads_to(const struct location *location, const char *path)
{
    return location->dir >= 0 && path_is_within(path, location->folder) && path[strlen(location->folder)];
}

static void step_back(struct location *location)
{
    close_at(&location->dir);
    location->dir = take_fd(&location->parent);
    if (location->dir >= 0)
        *strrchr(location->folder, '/') = '\0';
}

int resolve(const struct roots *roots, const char *path, int flags, struct location *location,
            struct error *err)
{
    struct walk walk = {.roots = roots, .at = location, .err = err};
    if (!path[0] || strlen(path) >= PATH_MAX)
        return fail(&walk, path[0] ? ENAMETOOLONG : ENOENT);
    walk.rest = walk.path = roots_absolute(roots, path);

    if (!leads_to(location, walk.path))
        step_back(location);
    if (leads_to(location, walk.path))
        walk.rest += strlen(location->folder);
    else
        location_clear(location);

    int result = 0;
    for (int steps = 0; result == 0; steps++)
        result = steps < MAX_STEPS ? step(&walk, flags) : fail(&walk, ELOOP);
    free(walk.path);
    return result < 0 ? result : 0;
}

int resolve_bytes(const struct roots *roots, ProtobufCBinaryData path, int flags, struct location *location,
                  struct error *err)
{
    autofree char *text = rpc_text(path);
    return text ? resolve(roots, text, flags, location, err)
                : error_set(err, EINVAL, "the path has a NUL byte");
}

int refuse_irregular(mode_t type, struct error *err)
{
    return S_ISDIR(type) ? error_plain(err, EISDIR) : error_set(err, EINVAL, "it is not a regular file");
}

int open_regular(int dir, const char *name, struct stat *info, struct error *err)
{
    autoclose int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno == ENXIO) /* a socket */
        return refuse_irregular(S_IFSOCK, err);
    if (fd < 0 || fstat(fd, info) < 0)
        return error_plain(err, errno);
    return S_ISREG(info->st_mode) ? take_fd(&fd) : refuse_irregular(info->st_mode, err);
}
