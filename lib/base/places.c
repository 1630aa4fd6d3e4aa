#include "lib/base/places.h"

#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/text.h"

/* After `su`, the variable may still name the folder of the user before. */
static const char *own_folder(const char *variable)
{
    const char *path = secure_getenv(variable);
    struct stat info;
    return path && path[0] == '/' && stat(path, &info) == 0 && info.st_uid == geteuid() ? path : NULL;
}

char *place_runtime_folder(void)
{
    if (geteuid() == 0)
        return xstrdup(SYSTEM_RUNTIME_FOLDER);
    const char *xdg = own_folder("XDG_RUNTIME_DIR");
    return xdg ? path_join(xdg, "warmcell") : xformat("/tmp/warmcell-%u", geteuid());
}

char *place_scratch_folder(void)
{
    const char *path = own_folder("XDG_RUNTIME_DIR");
    if (!path)
        path = secure_getenv("TMPDIR");
    return xstrdup(path && path[0] == '/' && access(path, W_OK | X_OK) == 0 ? path : "/tmp");
}

static char *data_folder(void)
{
    const char *named = secure_getenv("WARMCELL_HOME");
    if (!text_is_empty(named))
        return path_absolute(named);
    if (geteuid() == 0)
        return xstrdup("/var/lib/warmcell");
    const char *home = own_folder("HOME");
    const char *data = secure_getenv("XDG_DATA_HOME");
    if (data && data[0] == '/' && (home || own_folder("XDG_DATA_HOME")))
        return path_join(data, "warmcell");
    return home ? path_join(home, ".local/share/warmcell") : place_runtime_folder();
}

char *place_image_folder(void)
{
    const char *named = secure_getenv(IMAGES_VARIABLE);
    if (!text_is_empty(named))
        return path_absolute(named);
    autofree char *data = data_folder();
    return path_join(data, "images");
}

static bool is_trusted(uid_t owner)
{
    return owner == 0 || owner == geteuid();
}

/* Whoever owns an entry of a shared folder such as /tmp can replace it, and so all that is below it. */
static int check_ancestors(const char *path, struct error *err)
{
    autofree char *parent = path_parent(path);
    if (strcmp(parent, path) == 0)
        return 0;
    struct stat above;
    struct stat entry;
    if (stat(parent, &above) < 0 || lstat(path, &entry) < 0)
        return error_errno(err, "cannot use %s", path);
    if ((above.st_mode & S_IWOTH) && !(above.st_mode & S_ISVTX))
        return error_set(err, EPERM,
                         "any user can replace what is in %s; run `chmod +t` or `chmod o-w` on it", parent);
    if ((above.st_mode & S_IWOTH) && !is_trusted(entry.st_uid))
        return error_set(err, EPERM, "%s belongs to another user (uid %u); choose a folder of your own", path,
                         entry.st_uid);
    return check_ancestors(parent, err);
}

int place_check_own(const char *path, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return error_errno(err, "cannot use %s", path);
    if (!S_ISDIR(info.st_mode) || !is_trusted(info.st_uid))
        return error_set(err, EPERM, "%s is not a folder of this user (uid %u)", path, geteuid());
    if (info.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(err, EPERM, "other users can write to %s; run `chmod go-w` on it", path);
    return check_ancestors(path, err);
}
