#include "lib/cgroup/subtree.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/cgroup/cgroupfs.h"
#include "lib/cgroup/leaf.h"
#include "lib/cgroup/scope.h"

struct subtree {
    char *folder;
    struct scope *scope; /* if we asked for one */

    pthread_mutex_t mutex; /* for the scope and the lock */
    int lock; /* a shared flock() on the folder from its first use, so that only the last user removes the
                 leaf */
};

/* Our own cgroup, or the one from which a manager has moved us to its leaf. */
static char *home_folder(void)
{
    autofree char *own = cgroupfs_own_folder();
    autofree char *name = own ? path_last_name(own) : NULL;
    return name && strcmp(name, LEAF_NAME) == 0 ? path_parent(own) : TAKE(own);
}

static bool is_home(const char *folder)
{
    autofree char *home = home_folder();
    return home && strcmp(home, folder) == 0;
}

static bool may_write(const char *folder, const char *name)
{
    autofree char *path = path_join(folder, name);
    return access(path, W_OK) == 0;
}

static bool top_belongs_to_systemd(void)
{
    return cgroupfs_has(CGROUPFS, "init.scope");
}

/* The kernel lets a process move between two cgroups only with the right to this one's cgroup.procs. */
static char *common_ancestor(const char *folder)
{
    autofree char *own = cgroupfs_own_folder();
    char *ancestor = xstrdup(own ? folder : CGROUPFS);
    while (own && !path_is_within(own, ancestor)) {
        autofree char *child = ancestor;
        ancestor = path_parent(child);
    }
    return ancestor;
}

static int check_usable(const char *folder, struct error *err)
{
    if (!cgroupfs_is_mounted(folder, true))
        return error_set(err, ENOENT, "%s is not a cgroup", folder);
    if (access(folder, W_OK) < 0 && errno == EROFS)
        return error_set(err, EROFS, "%s is mounted read-only", folder);
    if (!may_write(folder, ".") || !may_write(folder, "cgroup.subtree_control"))
        return error_set(err, EACCES, "this user cannot make cgroups in %s", folder);
    autofree char *ancestor = common_ancestor(folder);
    if (!may_write(ancestor, "cgroup.procs"))
        return error_set(err, EACCES,
                         "this user cannot move a process from the manager's cgroup to %s, which takes the "
                         "right to write %s/cgroup.procs",
                         folder, ancestor);
    return 0;
}

static int choose_named(struct subtree *subtree, const char *parent, struct error *err)
{
    const char *folder = subtree->folder = cgroupfs_folder(parent);
    if (!folder)
        return error_set(err, EINVAL, "\"%s\" has \"..\"", parent);
    if (leaf_is_needed(folder) && !is_home(folder))
        return error_set(err, EBUSY, "%s has processes of its own, and the manager is not among them",
                         folder);
    return 0;
}

static int take_scope(struct subtree *subtree, struct scope *scope, const struct error *err)
{
    if (!scope)
        return error_result(err);
    subtree->scope = scope;
    subtree->folder = xstrdup(scope_folder(scope));
    return 0;
}

/* A service's own cgroup is the last choice. A stop either kills the sandboxes in it, or leaves it with
 * controllers turned on, and then the kernel refuses the service's next main process. */
static int choose_by_unit(struct subtree *subtree, enum systemd_instance instance, struct error *err)
{
    __attribute__((cleanup(systemd_unit_clear))) struct systemd_unit unit = {0};
    if (systemd_find_own_unit(instance, &unit, err) < 0)
        return error_result(err);
    bool may_ask = instance == SYSTEMD_USER || geteuid() == 0;
    bool is_delegated_to_us = unit.is_delegated && (is_home(unit.folder) || unit.is_our_service);
    if (is_delegated_to_us && (unit.is_scope || (!may_ask && !unit.leaves_processes))) {
        subtree->folder = TAKE(unit.folder);
        return 0;
    }
    if (may_ask)
        return take_scope(subtree, scope_start_beside(instance, unit.slice, err), err);
    if (is_delegated_to_us)
        return error_set(err, EBUSY,
                         "systemd could not restart this service with sandboxes in its cgroup, since its "
                         "KillMode leaves them there");
    return error_set(err, EACCES, "the manager is neither in a login of its user nor in a delegated unit");
}

/* A session's cgroup is outside the user's instance, and their common ancestor is root's. So from a session
 * no child of ours could join the scope, and we move there ourselves. */
static int choose_by_systemd(struct subtree *subtree, struct error *err)
{
    bool in_user_unit = false;
    if (!systemd_is_in_login(&in_user_unit))
        return choose_by_unit(subtree, SYSTEMD_SYSTEM, err);
    return in_user_unit ? choose_by_unit(subtree, SYSTEMD_USER, err)
                        : take_scope(subtree, scope_start_around_us(err), err);
}

/* systemd 251 and later mark a cgroup that they have delegated, such as a container's. */
static bool is_marked_delegated(const char *folder)
{
    char value = 0;
    return getxattr(folder, "user.delegate", &value, 1) == 1 && value == '1';
}

static int choose(struct subtree *subtree, struct error *err)
{
    bool has_systemd = systemd_is_running();
    if (has_systemd)
        choose_by_systemd(subtree, err);
    if (subtree->folder)
        return 0;

    struct error ignored;
    autofree char *home = home_folder();
    bool top_is_usable = check_usable(CGROUPFS, has_systemd ? &ignored : err) == 0;
    bool home_is_ours =
        top_belongs_to_systemd() ? !has_systemd && home && is_marked_delegated(home) : !top_is_usable;
    if (home && home_is_ours && check_usable(home, &ignored) == 0)
        subtree->folder = TAKE(home);
    else if (top_is_usable) /* even if it is systemd's: limits that it may undo are better than none */
        subtree->folder = xstrdup(CGROUPFS);
    return subtree->folder ? 0 : error_result(err);
}

struct subtree *subtree_open(const char *parent, struct error *err)
{
    struct subtree *subtree = xmalloc(sizeof *subtree);
    *subtree = (struct subtree){.mutex = PTHREAD_MUTEX_INITIALIZER, .lock = -1};
    if ((parent ? choose_named(subtree, parent, err) : choose(subtree, err)) < 0 ||
        check_usable(subtree->folder, err) < 0)
        subtree_close(TAKE(subtree));
    return subtree;
}

void subtree_close(struct subtree *subtree)
{
    if (!subtree)
        return;
    if (subtree->lock >= 0 && !subtree->scope && flock(subtree->lock, LOCK_EX | LOCK_NB) == 0)
        leaf_remove(subtree->folder);
    close_at(&subtree->lock);
    scope_free(subtree->scope);
    pthread_mutex_destroy(&subtree->mutex);
    free(subtree->folder);
    free(subtree);
}

const char *subtree_folder(const struct subtree *subtree)
{
    return subtree->folder;
}

bool subtree_belongs_to_systemd(const struct subtree *subtree)
{
    const char *suffix = strrchr(subtree->folder, '.');
    return top_belongs_to_systemd() &&
           (strcmp(subtree->folder, CGROUPFS) == 0 || (suffix && strcmp(suffix, ".slice") == 0));
}

/* Any user can lock a cgroup's folder, so we never wait long for it. Without the lock we may only lose a race
 * with leaf_remove(), and then one start fails. */
static void take_lock(struct subtree *subtree)
{
    enum {
        TRIES = 50,
        INTERVAL_US = 10000
    };
    subtree->lock = open(subtree->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; i < TRIES && flock(subtree->lock, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++)
        usleep(INTERVAL_US);
}

static int prepare(struct subtree *subtree, const char *const *controllers, struct error *err)
{
    if (subtree->scope && access(subtree->folder, F_OK) < 0) {
        close_at(&subtree->lock);
        if (scope_revive(subtree->scope, err) < 0)
            return error_result(err);
    }
    if (subtree->lock < 0)
        take_lock(subtree);

    autofree char *missing = xstrdup("");
    for (; *controllers; controllers++) {
        if (cgroupfs_lists(subtree->folder, "cgroup.subtree_control", *controllers))
            continue;
        autofree char *before = missing;
        missing = xformat("%s%s+%s", before, *before ? " " : "", *controllers);
    }
    return *missing ? leaf_enable_controllers(subtree->folder, missing, err) : 0;
}

int subtree_prepare(struct subtree *subtree, const char *const *controllers, struct error *err)
{
    pthread_mutex_lock(&subtree->mutex);
    int result = prepare(subtree, controllers, err);
    pthread_mutex_unlock(&subtree->mutex);
    return result;
}
