#include "core/install.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"

char *install_path(const char *name)
{
    autofree char *program = read_link(AT_FDCWD, "/proc/self/exe");
    autofree char *folder = path_parent(program ? program : "/");
    autofree char *built = path_join(folder, name);
    if (access(built, F_OK) == 0)
        return TAKE(built);

    autofree char *installed = xformat("%s/%s/%s", folder, WARMCELL_LIB_FROM_BIN, name);
    char *real = realpath(installed, NULL);
    return real ? real : TAKE(installed);
}
