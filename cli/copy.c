#include "cli/copy.h"

#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/path.h"

int copy_in(warmcell_sandbox *sandbox, const char *local, const char *remote, struct warmcell_error *error)
{
    remote = remote[0] ? remote : ".";
    struct warmcell_file_info there = {.size = sizeof there};
    int code = warmcell_stat(sandbox, remote, WARMCELL_FOLLOW, &there, error);
    if (code && error->os_error != ENOENT)
        return code;

    struct stat here;
    bool names_a_new_folder =
        code && remote[strlen(remote) - 1] == '/' && stat(local, &here) == 0 && !S_ISDIR(here.st_mode);
    autofree char *name = path_last_name(local);
    bool has_name = strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, "/") != 0;
    autofree char *target = has_name && (there.type == WARMCELL_DIRECTORY || names_a_new_folder)
                                ? path_join(remote, name)
                                : xstrdup(remote);
    return warmcell_upload(sandbox, local, target, error);
}
