#include "lib/cgroup/scope.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/random.h"

#define PLACEHOLDER "/bin/cat"

enum {
    NAME_DIGITS = 12
};

struct scope {
    enum systemd_instance instance;
    char *name;
    char *slice;
    char *folder;
    pid_t placeholder; /* or 0 */
    int lifeline;      /* its stdin */
};

static void end_placeholder(struct scope *scope)
{
    close_at(&scope->lifeline);
    if (!scope->placeholder)
        return;
    kill(scope->placeholder, SIGKILL);
    while (waitpid(scope->placeholder, NULL, 0) < 0 && errno == EINTR)
        continue;
    scope->placeholder = 0;
}

/* In a session of its own, so that Ctrl-C does not reach it. */
static int start_placeholder(struct scope *scope, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    autoclose int theirs = ends[0];
    scope->lifeline = ends[1];

    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_init(&attributes);
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    if (!code && !(code = posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO)) &&
        !(code = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0)) &&
        !(code = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO)) &&
        !(code = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)))
        code = posix_spawn(&scope->placeholder, PLACEHOLDER, &actions, &attributes,
                           (char *const[]){PLACEHOLDER, NULL}, (char *const[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code ? error_set(err, code, "cannot run " PLACEHOLDER ": %s", strerror(code)) : 0;
}

static char *start_with_placeholder(struct scope *scope, struct error *err)
{
    end_placeholder(scope);
    if (start_placeholder(scope, err) < 0)
        return NULL;
    return systemd_start_scope(scope->instance, scope->name, scope->slice, scope->placeholder, err);
}

/* A new name each time: the last manager's scope may be in the middle of ending. */
static struct scope *start(enum systemd_instance instance, const char *slice, bool around_us,
                           struct error *err)
{
    char digits[NAME_DIGITS + 1];
    random_hex(digits, NAME_DIGITS);
    struct scope *scope = xmalloc(sizeof *scope);
    *scope = (struct scope){.instance = instance,
                            .name = xformat("warmcell-sandboxes-%s.scope", digits),
                            .slice = slice ? xstrdup(slice) : NULL,
                            .lifeline = -1};
    scope->folder = around_us ? systemd_start_scope(instance, scope->name, slice, 0, err)
                              : start_with_placeholder(scope, err);
    if (!scope->folder)
        scope_free(TAKE(scope));
    return scope;
}

struct scope *scope_start_beside(enum systemd_instance instance, const char *slice, struct error *err)
{
    return start(instance, slice, false, err);
}

/* A placeholder stays behind until we exit. It keeps the login session open after a logout, as we would have,
 * and so the user's systemd, which would end our scope with it. */
struct scope *scope_start_around_us(struct error *err)
{
    static struct scope session;
    if (!session.placeholder && start_placeholder(&session, err) < 0)
        return NULL;
    return start(SYSTEMD_USER, NULL, true, err);
}

const char *scope_folder(const struct scope *scope)
{
    return scope->folder;
}

int scope_revive(struct scope *scope, struct error *err)
{
    autofree char *folder = start_with_placeholder(scope, err);
    return folder ? 0 : error_wrap(err, "%s was stopped", scope->name);
}

void scope_free(struct scope *scope)
{
    if (!scope)
        return;
    end_placeholder(scope);
    free(scope->name);
    free(scope->slice);
    free(scope->folder);
    free(scope);
}
