#include "lib/cgroup/cgroupfs.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

bool cgroupfs_is_mounted(const char *folder, bool unified)
{
    struct statfs info;
    return statfs(folder, &info) == 0 && info.f_type == (unified ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC);
}

char *cgroupfs_read(const char *folder, const char *name)
{
    autofree char *path = path_join(folder, name);
    return read_file(path, 1 << 24, NULL);
}

bool cgroupfs_lists(const char *folder, const char *name, const char *word)
{
    autofree char *words = cgroupfs_read(folder, name);
    char *rest = NULL;
    for (char *at = words ? strtok_r(words, " \n", &rest) : NULL; at; at = strtok_r(NULL, " \n", &rest))
        if (strcmp(at, word) == 0)
            return true;
    return false;
}

bool cgroupfs_has(const char *folder, const char *name)
{
    autofree char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

char *cgroupfs_folder(const char *path)
{
    autofree char *joined = xformat(CGROUPFS "/%s", path);
    return path_tidy(joined);
}

char *cgroupfs_own_folder(void)
{
    autofree char *lines = read_file("/proc/self/cgroup", 1 << 16, NULL);
    char *rest = NULL;
    for (char *line = lines ? strtok_r(lines, "\n", &rest) : NULL; line; line = strtok_r(NULL, "\n", &rest))
        if (text_after(line, "0::"))
            return cgroupfs_folder(text_after(line, "0::"));
    return NULL;
}
