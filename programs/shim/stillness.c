#include "programs/shim/stillness.h"

#include <fcntl.h>
#include <string.h>

#include "lib/base/files.h"

enum {
    MOST_TEXT = 1 << 16
};

static char *read_of_thread(const char *process, const char *thread, const char *file)
{
    autofree char *path = xformat("/proc/%s/task/%s/%s", process, thread, file);
    return read_file(path, MOST_TEXT, NULL);
}

/* Whether each thread is in one of `states`. It adds their children to `children`. */
static bool all_are_in(const char *process, const char *states, struct strv *children)
{
    autofree char *folder = xformat("/proc/%s/task", process);
    autostrv struct strv threads = {0};
    if (list_folder(AT_FDCWD, folder, &threads) < 0)
        return false;
    for (size_t i = 0; i < threads.count; i++) {
        autofree char *stat = read_of_thread(process, threads.items[i], "stat");
        autofree char *pids = read_of_thread(process, threads.items[i], "children");
        const char *name_end = stat ? strrchr(stat, ')') : NULL;
        if (!name_end || !pids || !strchr(states, name_end[2]))
            return false;
        for (char *rest = NULL, *pid = strtok_r(pids, " ", &rest); pid; pid = strtok_r(NULL, " ", &rest))
            strv_add(children, pid);
    }
    return true;
}

/* The kernel first: until all of it has stopped, it may give a stub another job. */
bool is_still(pid_t kernel)
{
    autofree char *process = xformat("%d", kernel);
    autofree char *shown = read_of_thread(process, process, "children");
    if (!shown)
        return true;
    autostrv struct strv stubs = {0};
    bool still = all_are_in(process, "T", &stubs);
    for (size_t i = 0; still && i < stubs.count; i++)
        still = all_are_in(stubs.items[i], "STtZ", &stubs);
    return still;
}
