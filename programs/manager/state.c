/* The state folder: its lock, and the manager's identity. */
#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/places.h"
#include "programs/manager/internal.h"

/* Others can pass through the folder, to reach the data sockets, but cannot list it. */
static int take_folder(struct config *config, bool is_private, int *lock, struct error *err)
{
    if (make_folders(config->state_dir, 0711, err) < 0 || place_check_own(config->state_dir, err) < 0)
        return error_wrap(err, "state_dir");
    char *real = realpath(config->state_dir, NULL);
    if (!real)
        return error_errno(err, "cannot resolve %s", config->state_dir);
    free(config->state_dir);
    config->state_dir = real;
    if (is_private)
        return 0;

    /* A file that only we can open, so that no other user can hold the lock. A lock of this kind is the
     * process's own, so a child that we were just starting cannot keep it after we are killed. */
    autofree char *path = xformat("%s/lock", real);
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*lock < 0)
        return error_errno(err, "cannot open %s", path);
    if (fcntl(*lock, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_set(err, EADDRINUSE,
                         "another manager uses the state folder %s; stop it, or set another state_dir", real);
    return 0;
}

/* Plugins label what they make with it. The folder's path would not do: it is the same in every container. */
static int read_identity(struct config *config, struct error *err)
{
    autofree char *path = xformat("%s/id", config->state_dir);
    autofree char *stored = read_file(path, 64, NULL);
    if (stored && is_sandbox_id(stored)) {
        memcpy(config->manager_id, stored, sizeof config->manager_id);
        return 0;
    }
    if (stored || errno != ENOENT)
        return error_set(err, EINVAL, "%s is damaged or cannot be read", path);
    random_hex(config->manager_id, sizeof config->manager_id - 1);
    return replace_file(path, config->manager_id, sizeof config->manager_id - 1, 0600, err);
}

int state_take(struct config *config, bool is_private, int *lock, struct error *err)
{
    return take_folder(config, is_private, lock, err) < 0 ? error_result(err) : read_identity(config, err);
}
