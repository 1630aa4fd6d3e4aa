#include "programs/guest/commands/invocation.h"

#include <string.h>

#include "lib/base/path.h"

enum {
    LONGEST_GROUP = 1024
};

static int read_script(struct invocation *invocation, const struct settings *settings,
                       ProtobufCBinaryData bytes, struct error *err)
{
    if (bytes.len > settings->max_script)
        return error_set(err, E2BIG, "a script is limited to %s", limit_text(settings->max_script).text);
    invocation->script = rpc_text(bytes);
    return invocation->script ? 0 : error_set(err, EINVAL, "the script has a NUL byte");
}

static int read_argv(struct invocation *invocation, const PROTO(Command) * command, struct error *err)
{
    if (command->script.len)
        return error_set(err, EINVAL, "a command is a script or an argv, not both");
    for (size_t i = 0; i < command->n_argv; i++) {
        autofree char *argument = rpc_text(command->argv[i]);
        if (!argument)
            return error_set(err, EINVAL, "argument %zu has a NUL byte", i);
        strv_add(&invocation->argv, argument);
    }
    return 0;
}

/* PWD lets a shell keep the name that the directory was entered by, symlinks and all. */
static void choose_directory(struct invocation *invocation, const char *cwd, const struct base *base,
                             const char *workdir)
{
    autofree char *named = cwd[0] ? path_from(workdir, cwd) : xstrdup(base->directory);
    autofree char *tidy = path_tidy(named);
    autofree char *pwd = tidy && invocation->script ? xformat("PWD=%s", tidy) : NULL;
    if (pwd)
        strv_set_pair(&invocation->env, pwd);
    invocation->directory = tidy ? TAKE(tidy) : TAKE(named);
    invocation->fallback = cwd[0] ? NULL : workdir;
}

int invocation_prepare(struct invocation *invocation, struct environment *environment,
                       const PROTO(Command) * command, bool alone, struct error *err)
{
    const struct settings *settings = environment->settings;
    autofree char *cwd = rpc_text(command->cwd);
    autofree char *group = rpc_text(command->group);
    autostrv struct strv pairs = {0};
    if (!cwd || !group)
        return error_set(err, EINVAL, "the directory or the group has a NUL byte");
    if (command->timeout_us < 0)
        return error_set(err, EINVAL, "the timeout is negative");
    if (command->group.len > LONGEST_GROUP)
        return error_set(err, E2BIG, "the name of a group is limited to %d bytes", LONGEST_GROUP);
    if ((command->n_argv ? read_argv(invocation, command, err)
                         : read_script(invocation, settings, command->script, err)) < 0 ||
        environment_read_pairs(environment, command->env, command->n_env, &pairs, err) < 0)
        return error_result(err);

    const struct base *base = environment_enter(environment, group, alone);
    if (environment_with(environment, base, &pairs, &invocation->env, err) < 0)
        return error_result(err);
    choose_directory(invocation, cwd, base, settings->file_roots.items[0]);
    return 0;
}

void invocation_clear(struct invocation *invocation)
{
    free(invocation->directory);
    free(invocation->script);
    strv_clear(&invocation->argv);
    strv_clear(&invocation->env);
}
