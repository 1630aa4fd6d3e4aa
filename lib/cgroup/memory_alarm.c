#include "lib/cgroup/memory_alarm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/eventfd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"

static int open_in(const char *folder, const char *name, int access)
{
    autofree char *path = path_join(folder, name);
    return open(path, access | O_CLOEXEC);
}

static bool open_v1(struct memory_alarm *alarm, const char *folder, uint64_t threshold)
{
    autofree char *control = path_join(folder, "cgroup.event_control");
    return (alarm->usage = open_in(folder, "memory.usage_in_bytes", O_RDONLY)) >= 0 &&
           (alarm->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
           write_setting(control, "%d %d %" PRIu64, alarm->event, alarm->usage, threshold) == 0;
}

static bool open_v2(struct memory_alarm *alarm, const char *folder, uint64_t threshold)
{
    autofree char *high = path_join(folder, "memory.high");
    return (alarm->usage = open_in(folder, "memory.current", O_RDONLY)) >= 0 &&
           (alarm->event = open_in(folder, "memory.events", O_RDONLY)) >= 0 &&
           (alarm->high = open_in(folder, "memory.high", O_WRONLY)) >= 0 &&
           write_setting(high, "%" PRIu64, threshold + MEMORY_HIGH_MARGIN) == 0;
}

int memory_alarm_open(struct memory_alarm *alarm, const struct cgroups *cgroups, const char *id,
                      uint64_t threshold, struct error *err)
{
    autofree char *folder = cgroup_folder(cgroups, CONTROLLER_MEMORY, id);
    if ((alarm->stat = open_in(folder, "memory.stat", O_RDONLY)) < 0 ||
        !(cgroups->unified ? open_v2 : open_v1)(alarm, folder, threshold))
        return error_errno(err, "cannot watch the memory of %s", folder);
    return 0;
}

void memory_alarm_close(struct memory_alarm *alarm)
{
    close_at(&alarm->event);
    close_at(&alarm->usage);
    close_at(&alarm->stat);
    close_at(&alarm->high);
}
