#include "lib/cgroup/systemd.h"

#include <signal.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/cgroup/cgroupfs.h"

#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"
#define JOB_TIMEOUT (25 * SECOND) /* as sd-bus gives each call */

#define autobus __attribute__((cleanup(sd_bus_close_unrefp)))
#define automessage __attribute__((cleanup(sd_bus_message_unrefp)))
#define autofailure __attribute__((cleanup(sd_bus_error_free)))

bool systemd_is_running(void)
{
    return sd_booted() > 0;
}

bool systemd_is_in_login(bool *in_user_unit)
{
    uid_t owner = 0;
    autofree char *unit = NULL;
    *in_user_unit = sd_pid_get_user_unit(0, &unit) >= 0;
    return sd_pid_get_owner_uid(0, &owner) >= 0 && owner == geteuid() && (owner != 0 || *in_user_unit);
}

static int bus_failure(struct error *err, int result, const sd_bus_error *failure, const char *action)
{
    return error_set(err, -result, "cannot %s: %s", action,
                     failure && failure->message ? failure->message : strerror(-result));
}

/* An instance's own user talks to it directly, as systemctl does, and so needs no D-Bus daemon. The user's
 * socket is not looked up through XDG_RUNTIME_DIR, which programs that start us often leave out. */
static int connect_to(enum systemd_instance instance, sd_bus **bus, struct error *err)
{
    int result = 0;
    if (instance == SYSTEMD_SYSTEM && geteuid() != 0) {
        result = sd_bus_open_system(bus);
        return result < 0 ? bus_failure(err, result, NULL, "reach the system's D-Bus") : 0;
    }
    autofree char *path = instance == SYSTEMD_SYSTEM ? xstrdup("/run/systemd/private")
                                                     : xformat("/run/user/%u/systemd/private", geteuid());
    autofree char *address = xformat("unix:path=%s", path);
    if ((result = sd_bus_new(bus)) < 0 || (result = sd_bus_set_address(*bus, address)) < 0 ||
        (result = sd_bus_start(*bus)) < 0)
        return error_set(err, -result, "cannot reach systemd at %s: %s", path, strerror(-result));
    return 0;
}

static int find_unit(sd_bus *bus, pid_t pid, char **object, sd_bus_error *failure)
{
    automessage sd_bus_message *reply = NULL;
    const char *path = NULL;
    int result = sd_bus_call_method(bus, SERVICE, OBJECT, MANAGER, "GetUnitByPID", failure, &reply, "u",
                                    (uint32_t)pid);
    if (result < 0 || (result = sd_bus_message_read(reply, "o", &path)) < 0)
        return result;
    *object = xstrdup(path);
    return 0;
}

static int read_unit(sd_bus *bus, pid_t pid, struct systemd_unit *unit, sd_bus_error *failure)
{
    autofree char *object = NULL;
    autofree char *name = NULL;
    int result = find_unit(bus, pid, &object, failure);
    if (result < 0 || (result = sd_bus_get_property_string(bus, SERVICE, object, SERVICE ".Unit", "Id",
                                                           failure, &name)) < 0)
        return result;
    const char *suffix = strrchr(name, '.');
    unit->is_scope = suffix && strcmp(suffix, ".scope") == 0;

    const char *type = unit->is_scope ? SERVICE ".Scope" : SERVICE ".Service";
    autofree char *cgroup = NULL;
    autofree char *kill_mode = NULL;
    int delegate = 0;
    uint32_t main_pid = 0;
    const struct {
        const char *name;
        char **value;
    } texts[] = {{"ControlGroup", &cgroup}, {"KillMode", &kill_mode}, {"Slice", &unit->slice}};
    for (size_t i = 0; i < ARRAY_SIZE(texts) && result >= 0; i++)
        result =
            sd_bus_get_property_string(bus, SERVICE, object, type, texts[i].name, failure, texts[i].value);
    if (result >= 0)
        result = sd_bus_get_property_trivial(bus, SERVICE, object, type, "Delegate", failure, 'b', &delegate);
    if (result >= 0 && !unit->is_scope)
        result = sd_bus_get_property_trivial(bus, SERVICE, object, type, "MainPID", failure, 'u', &main_pid);
    if (result < 0)
        return result;

    unit->folder = cgroupfs_folder(cgroup);
    unit->is_delegated = delegate;
    unit->is_our_service = main_pid == (uint32_t)getpid();
    unit->leaves_processes = strcmp(kill_mode, "process") == 0 || strcmp(kill_mode, "none") == 0;
    return unit->folder ? 0 : -EPROTO;
}

int systemd_find_own_unit(enum systemd_instance instance, struct systemd_unit *unit, struct error *err)
{
    *unit = (struct systemd_unit){0};
    autobus sd_bus *bus = NULL;
    autofailure sd_bus_error failure = SD_BUS_ERROR_NULL;
    if (connect_to(instance, &bus, err) < 0)
        return error_result(err);
    int result = read_unit(bus, getpid(), unit, &failure);
    if (result < 0)
        return bus_failure(err, result, &failure, "ask systemd for this process's unit");

    /* From another pid namespace, the pids that we name would be other processes to systemd. */
    autofree char *own = cgroupfs_own_folder();
    if (!own || !path_is_within(own, unit->folder))
        return error_set(err, EXDEV, "systemd runs outside this process's namespaces");
    return 0;
}

void systemd_unit_clear(struct systemd_unit *unit)
{
    free(unit->folder);
    free(unit->slice);
}

/* The scope has no limit on tasks, since each sandbox has its own. A stop kills at once, since a sandbox
 * would ignore SIGTERM and hold up the host's shutdown. */
static int request_scope(sd_bus *bus, const char *name, const char *slice, pid_t pid, sd_bus_error *failure)
{
    automessage sd_bus_message *call = NULL;
    int result = sd_bus_message_new_method_call(bus, &call, SERVICE, OBJECT, MANAGER, "StartTransientUnit");
    if (result < 0 || (result = sd_bus_message_append(call, "ss", name, "fail")) < 0 ||
        (result = sd_bus_message_open_container(call, 'a', "(sv)")) < 0 ||
        (result = sd_bus_message_append(call, "(sv)", "Description", "s", "warmcell sandboxes")) < 0 ||
        (result = sd_bus_message_append(call, "(sv)", "PIDs", "au", 1, (uint32_t)pid)) < 0 ||
        (result = sd_bus_message_append(call, "(sv)", "Delegate", "b", 1)) < 0 ||
        (result = sd_bus_message_append(call, "(sv)", "TasksMax", "t", UINT64_MAX)) < 0 ||
        (result = sd_bus_message_append(call, "(sv)", "KillSignal", "i", SIGKILL)) < 0 ||
        (result = sd_bus_message_append(call, "(sv)", "CollectMode", "s", "inactive-or-failed")) < 0 ||
        (slice && (result = sd_bus_message_append(call, "(sv)", "Slice", "s", slice)) < 0) ||
        (result = sd_bus_message_close_container(call)) < 0 ||
        (result = sd_bus_message_append(call, "a(sa(sv))", 0)) < 0)
        return result;
    return sd_bus_call(bus, call, 0, failure, NULL);
}

/* systemd sends every signal to a direct connection, unasked. */
static int await_job(sd_bus *bus, const char *name, sd_bus_error *failure)
{
    for (int64_t deadline = clock_now() + JOB_TIMEOUT; clock_now() < deadline;) {
        automessage sd_bus_message *message = NULL;
        int result = sd_bus_process(bus, &message);
        if (result == 0)
            result = sd_bus_wait(bus, (uint64_t)clock_ms_until(deadline) * 1000);
        if (result < 0 && result != -EINTR)
            return result;

        const char *unit = NULL;
        const char *outcome = NULL;
        if (!message || !sd_bus_message_is_signal(message, MANAGER, "JobRemoved") ||
            sd_bus_message_read(message, "uoss", NULL, NULL, &unit, &outcome) < 0 || strcmp(unit, name) != 0)
            continue;
        return strcmp(outcome, "done") == 0
                   ? 0
                   : sd_bus_error_setf(failure, SD_BUS_ERROR_FAILED,
                                       "its job ended as \"%s\"; the journal says why", outcome);
    }
    return -ETIMEDOUT;
}

static int read_scope_cgroup(sd_bus *bus, const char *name, char **cgroup, sd_bus_error *failure)
{
    autofree char *object = NULL;
    int result = sd_bus_path_encode(OBJECT "/unit", name, &object);
    return result < 0 ? result
                      : sd_bus_get_property_string(bus, SERVICE, object, SERVICE ".Scope", "ControlGroup",
                                                   failure, cgroup);
}

char *systemd_start_scope(enum systemd_instance instance, const char *name, const char *slice, pid_t pid,
                          struct error *err)
{
    autobus sd_bus *bus = NULL;
    autofailure sd_bus_error failure = SD_BUS_ERROR_NULL;
    autofree char *cgroup = NULL;
    if (connect_to(instance, &bus, err) < 0)
        return NULL;
    int result = request_scope(bus, name, slice, pid, &failure);
    if (result >= 0 && (result = await_job(bus, name, &failure)) >= 0)
        result = read_scope_cgroup(bus, name, &cgroup, &failure);
    char *folder = result >= 0 && cgroup && *cgroup ? cgroupfs_folder(cgroup) : NULL;
    if (!folder)
        bus_failure(err, result < 0 ? result : -ESRCH, &failure, "have systemd start a scope");
    return folder;
}
