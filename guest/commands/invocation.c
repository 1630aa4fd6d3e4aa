#include "guest/commands/invocation.h"

#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "guest/commands/environment.h"

enum {
    LONGEST_ARGUMENT = (128 << 10) - 1, /* Linux's limit */
    LARGEST_SCRIPT = 4 << 20,
};

const char *invocation_find_shell(void)
{
    static const char *const shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh",
                                         "/usr/bin/sh"};
    for (size_t i = 0; i < ARRAY_SIZE(shells); i++)
        if (access(shells[i], X_OK) == 0)
            return shells[i];
    return NULL;
}

static int prepare_script(struct invocation *invocation, const char *shell, ProtobufCBinaryData bytes,
                          struct error *err)
{
    if (bytes.len > LARGEST_SCRIPT)
        return error_set(err, E2BIG, "a script is limited to 4 MB");
    autofree char *script = rpc_text(bytes);
    if (!script)
        return error_set(err, EINVAL, "the script has a NUL byte");
    if (!shell)
        return error_set(err, EINVAL, "the image has neither bash nor sh, so it can run only an argv");

    invocation->program = shell;
    STRV_ADD(&invocation->argv, strrchr(shell, '/') + 1, "-c", "--");
    if (bytes.len <= LONGEST_ARGUMENT) {
        strv_add(&invocation->argv, script);
        return 0;
    }
    /* All on one line, so that the script keeps its line numbers. The dot keeps its final newlines. */
    strv_add(&invocation->argv, "set -- \"$(command -p cat <&3 && echo .)\"; exec 3<&-; "
                                "[ -n \"$1\" ] || exit 126; eval \"set --; ${1%.}\"");
    invocation->long_script = TAKE(script);
    return 0;
}

static int prepare_argv(struct invocation *invocation, const PROTO(Command) * command, struct error *err)
{
    if (command->script.len)
        return error_set(err, EINVAL, "a command is a script or an argv, not both");
    for (size_t i = 0; i < command->n_argv; i++) {
        autofree char *argument = rpc_text(command->argv[i]);
        if (!argument)
            return error_set(err, EINVAL, "argument %zu has a NUL byte", i);
        strv_add(&invocation->argv, argument);
    }
    invocation->program = invocation->argv.items[0];
    return 0;
}

int invocation_prepare(struct invocation *invocation, const struct guest *guest,
                       const PROTO(Command) * command, struct error *err)
{
    autofree char *cwd = rpc_text(command->cwd);
    if (!cwd || command->timeout_us < 0)
        return error_set(err, EINVAL, "the directory has a NUL byte, or the timeout is negative");
    const char *workdir = guest->settings->file_roots.items[0];
    invocation->directory = cwd[0] == '/' ? TAKE(cwd) : cwd[0] ? path_join(workdir, cwd) : xstrdup(workdir);

    if (environment_with(&guest->env, command->env, command->n_env, &invocation->env, err) < 0)
        return error_result(err);
    return command->n_argv ? prepare_argv(invocation, command, err)
                           : prepare_script(invocation, guest->shell, command->script, err);
}

void invocation_clear(struct invocation *invocation)
{
    free(invocation->directory);
    free(invocation->long_script);
    strv_clear(&invocation->argv);
    strv_clear(&invocation->env);
}
