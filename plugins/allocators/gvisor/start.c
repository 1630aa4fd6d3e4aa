#include "plugins/allocators/gvisor/start.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/plugin/child.h"
#include "lib/runsc/userns.h"

enum {
    NAMESPACE_TIMEOUT_MS = 30000
};

/* `socket` is -1 when the program takes none. */
static int start(struct launch *launch, const char *const *argv, int socket, struct error *err)
{
    const int32_t descriptors[] = {launch->stdio[0], launch->stdio[1],
                                   launch->stdio[2], [USERNS_SOCKET] = socket};
    launch->pidfd =
        child_start(launch->host,
                    (struct warmcell_spawn){.argv = argv,
                                            .directory = launch->folder,
                                            .descriptor_count = socket < 0 ? 3 : USERNS_SOCKET + 1,
                                            .descriptors = descriptors,
                                            .cgroups = launch->cgroups},
                    err);
    return launch->pidfd < 0 ? error_result(err) : 0;
}

/* Returns our end of USERNS_SOCKET. */
static int start_userns(struct launch *launch, const struct surroundings *surroundings,
                        const char *const *runsc_argv, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket pair");
    autoclose int ours = pair[0];
    autoclose int theirs = pair[1];

    autostrv struct strv argv = {0};
    strv_addf(&argv, "%s/" USERNS_PROGRAM, launch->programs);
    STRV_ADD(&argv, "--folder", surroundings->folder);
    for (size_t i = 0; i < surroundings->read_only.count; i++)
        STRV_ADD(&argv, "--read-only", surroundings->read_only.items[i]);
    if (surroundings->hides_core_settings)
        strv_add(&argv, "--hide-core-settings");
    if (surroundings->hides_attributes)
        strv_add(&argv, "--hide-attributes");
    strv_add(&argv, "--");
    strv_extend(&argv, runsc_argv);
    return start(launch, strv_items(&argv), theirs, err) < 0 ? error_result(err) : take_fd(&ours);
}

/* Our own ids become root's, which needs no subordinate ids. */
static int map_ids(pid_t pid, struct error *err)
{
    autofree char *setgroups = xformat("/proc/%d/setgroups", pid);
    autofree char *users = xformat("/proc/%d/uid_map", pid);
    autofree char *groups = xformat("/proc/%d/gid_map", pid);
    if (write_setting(setgroups, "deny") < 0 || write_setting(users, "0 %u 1\n", geteuid()) < 0 ||
        write_setting(groups, "0 %u 1\n", getegid()) < 0)
        return error_errno(err, "cannot map the ids of runsc's user namespace");
    return 0;
}

static int start_in_user_namespace(struct launch *launch, const struct surroundings *surroundings,
                                   const char *const *argv, struct error *err)
{
    autoclose int socket = start_userns(launch, surroundings, argv, err);
    char byte = 0;
    if (socket < 0)
        return socket;
    if (!wait_readable(socket, NAMESPACE_TIMEOUT_MS))
        return error_set(err, ETIMEDOUT, USERNS_PROGRAM " did not make its namespace in time");
    if (read_full(socket, &byte, 1) != 1) /* it has failed, and its log says why */
        return 0;
    if (map_ids(process_id(launch->pidfd), err) < 0)
        return error_result(err);
    return send(socket, &byte, 1, MSG_NOSIGNAL) < 0 ? error_errno(err, "cannot let runsc go on") : 0;
}

int start_runsc(struct launch *launch, const struct surroundings *surroundings, const char *const *argv,
                struct error *err)
{
    if (geteuid() != 0)
        return start_in_user_namespace(launch, surroundings, argv, err);
    if (surroundings_enter_mounts(err) < 0 || surroundings_arrange(surroundings, err) < 0)
        return error_result(err);
    return start(launch, argv, -1, err);
}
