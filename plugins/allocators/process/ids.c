#include "plugins/allocators/process/ids.h"

#include <pwd.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <warmcell/allocator.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/plugin/child.h"

static int find_subordinates(struct id_range *range, const char *file, const char *helper, struct error *err)
{
    const struct passwd *account = getpwuid(geteuid());
    autofree char *number = xformat("%u", geteuid());
    autofree char *text = read_file(file, 64 << 20, NULL);
    char *rest = NULL;
    for (char *line = text ? strtok_r(text, "\n", &rest) : NULL; line && !range->count;
         line = strtok_r(NULL, "\n", &rest)) {
        const char *owner = strsep(&line, ":");
        const char *first = strsep(&line, ":");
        if (line && (strcmp(owner, number) == 0 || (account && strcmp(owner, account->pw_name) == 0)))
            *range = (struct id_range){.first = (uint32_t)strtoul(first, NULL, 10),
                                       .count = (uint32_t)strtoul(line, NULL, 10)};
    }

    if (!range->count)
        return error_set(
            err, EPERM,
            "commands need a second user id, and %s has no subordinate ids for this user; run as root, or "
            "add some with `usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST %s`",
            file, account ? account->pw_name : number);
    range->helper = path_find_program(helper);
    return range->helper
               ? 0
               : error_set(err, ENOENT, "%s was not found; run as root, or `apt-get install uidmap`", helper);
}

int id_ranges_find(struct id_ranges *ranges, uint32_t first_for_root, struct error *err)
{
    if (geteuid() == 0) {
        ranges->users = ranges->groups = (struct id_range){.first = first_for_root, .count = 65536};
        return 0;
    }
    if (find_subordinates(&ranges->users, "/etc/subuid", "newuidmap", err) < 0)
        return error_result(err);
    return find_subordinates(&ranges->groups, "/etc/subgid", "newgidmap", err);
}

void id_ranges_clear(struct id_ranges *ranges)
{
    free(ranges->users.helper);
    free(ranges->groups.helper);
}

static int map(const struct id_range *range, const struct warmcell_host *host, pid_t pid, const char *file,
               uint32_t own, uint32_t pick, struct error *err)
{
    uint32_t commands = range->first + pick % MAX(range->count, 1);
    if (!range->helper) {
        autofree char *path = xformat("/proc/%d/%s", pid, file);
        if (write_setting(path, "0 %u 1\n%d %u 1\n", own, WARMCELL_COMMAND_UID, commands) < 0)
            return error_errno(err, "cannot give commands the host's id %u, which the option first_id sets",
                               commands);
        return 0;
    }

    autostrv struct strv argv = {0};
    strv_add(&argv, range->helper);
    const uint32_t numbers[] = {(uint32_t)pid, 0, own, 1, WARMCELL_COMMAND_UID, commands, 1};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        strv_addf(&argv, "%u", numbers[i]);
    autofree char *output = child_output(host, strv_items(&argv), err);
    return output ? 0 : error_result(err);
}

/* The namespaces keep sandboxes apart. A random id spreads out what the kernel counts for each user. */
int id_ranges_map(const struct id_ranges *ranges, const struct warmcell_host *host, pid_t pid,
                  struct error *err)
{
    uint32_t pick = 0;
    host->random(host, &pick, sizeof pick);
    if (map(&ranges->users, host, pid, "uid_map", geteuid(), pick, err) < 0)
        return error_result(err);
    return map(&ranges->groups, host, pid, "gid_map", getegid(), pick, err);
}
