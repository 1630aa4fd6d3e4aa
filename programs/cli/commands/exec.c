#include "programs/cli/execution.h"
#include "programs/cli/handles.h"

static int exec_main(const struct command *self, char **argv)
{
    autostrv struct strv env = {0};
    const char *script = NULL;
    const char *cwd = NULL;
    const char *group = NULL;
    bool no_commit = false;
    const char *unused = NULL;
    int64_t timeout = UNSET;
    const struct flag flags[] = {
        FLAG_SCRIPT(&script),
        FLAG_ENV(&env),
        FLAG_CWD(&cwd),
        {"--group", "G", "for commands that run in parallel: they do not see each other's exports and cd",
         .text = &group},
        {"--no-commit", NULL, "do not carry this script's exports and cd over", .toggle = &no_commit},
        FLAG_TIMEOUT(&timeout),
        FLAG_NO_MANAGER(&unused),
        {0},
    };
    struct words words = command_parse(self, argv, flags);
    struct warmcell_command command = execution_command(self, script, words.after_dashes, timeout);
    execution_resolve_env(self, &env);
    command.env = strv_items(&env);
    command.cwd = cwd;
    command.group = group;
    command.flags = no_commit ? WARMCELL_NO_COMMIT : 0;

    struct warmcell_error error;
    autosandbox warmcell_sandbox *sandbox = NULL;
    int status =
        handle_open(words.word[0], 0, &sandbox, &error) ? -1 : execution_run(sandbox, command, &error);
    return status < 0 ? command_failed(self, error.message) : status;
}

const struct command command_exec = {
    .name = "exec",
    .summary = "Run a command in a claimed sandbox",
    .usage = "ID [OPTIONS] (-c SCRIPT | -- ARGV...)",
    .details = "It talks straight to the sandbox, and streams stdin, stdout and stderr. What a script "
               "exports, and its\n"
               "directory, carry over to later commands.\n" EXIT_STATUSES,
    .example = "warmcell exec \"$id\" --timeout 30s -c 'make test 2>&1 | tail'",
    .runs_command = true,
    .least_words = 1,
    .most_words = 1,
    .main = exec_main,
};
