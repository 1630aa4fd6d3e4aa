#include "lib/base/path.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

char *path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    return xformat("%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name);
}

char *path_from(const char *folder, const char *path)
{
    return path[0] == '/' ? xstrdup(path) : path_join(folder, path);
}

bool path_starts_at_home(const char *path)
{
    return path[0] == '~' && (!path[1] || path[1] == '/');
}

char *path_parent(const char *path)
{
    autofree char *copy = xstrdup(path);
    return xstrdup(dirname(copy));
}

char *path_last_name(const char *path)
{
    autofree char *copy = xstrdup(path);
    return xstrdup(basename(copy));
}

char *path_tidy(const char *path)
{
    if (path[0] != '/')
        return NULL;
    autofree char *names = xstrdup(path);
    autofree char *tidy = xcalloc(strlen(path) + 1, 1);
    char *end = tidy;
    char *rest = NULL;
    for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (strcmp(name, "..") == 0)
            return NULL;
        if (strcmp(name, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), name);
    }
    tidy[0] = '/';
    return TAKE(tidy);
}

bool path_is_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (*rest == '\0' || *rest == '/' || strcmp(folder, "/") == 0);
}

char *path_absolute(const char *path)
{
    autofree char *current = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return current ? path_join(current, path) : xstrdup(path);
}

static bool is_program(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

char *path_find_program(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? path_absolute(name) : NULL;

    const char *variable = getenv("PATH");
    autofree char *folders = xstrdup(variable ? variable : "/usr/local/bin:/usr/bin:/bin");
    char *rest = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest)) {
        autofree char *candidate = path_join(folder, name);
        if (folder[0] == '/' && is_program(candidate))
            return TAKE(candidate);
    }
    return NULL;
}
