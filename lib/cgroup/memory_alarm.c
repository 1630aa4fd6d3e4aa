#include "lib/cgroup/memory_alarm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/eventfd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/units.h"

/* The kernel holds a cgroup close to memory.high, so the threshold must be passed before that. */
#define HIGH_MARGIN (16 * MIB)

static int open_in(const char *folder, const char *name)
{
    autofree char *path = path_join(folder, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int memory_alarm_open(struct memory_alarm *alarm, const struct cgroups *cgroups, const char *id,
                      uint64_t threshold, struct error *err)
{
    autofree char *folder = cgroup_folder(cgroups, CONTROLLER_MEMORY, id);
    bool v2 = cgroups->unified;
    autofree char *setting = path_join(folder, v2 ? "memory.high" : "cgroup.event_control");
    if ((alarm->stat = open_in(folder, "memory.stat")) < 0 ||
        (alarm->usage = open_in(folder, v2 ? "memory.current" : "memory.usage_in_bytes")) < 0 ||
        (alarm->event = v2 ? open_in(folder, "memory.events") : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        (v2 ? write_setting(setting, "%" PRIu64, threshold + HIGH_MARGIN)
            : write_setting(setting, "%d %d %" PRIu64, alarm->event, alarm->usage, threshold)) < 0)
        return error_errno(err, "cannot watch the memory of %s", folder);
    return 0;
}

void memory_alarm_close(struct memory_alarm *alarm)
{
    close_at(&alarm->event);
    close_at(&alarm->usage);
    close_at(&alarm->stat);
}
