#include "programs/cli/denials.h"
#include "programs/cli/session.h"

static int run_main(const struct command *self, char **argv)
{
    __attribute__((cleanup(session_options_clear))) struct session_options options = {0};
    const char *script = NULL;
    int64_t timeout = UNSET;
    const struct flag flags[] = {FLAG_SCRIPT(&script), FLAG_TIMEOUT(&timeout), SESSION_FLAGS(&options), {0}};
    struct words words = command_parse(self, argv, flags);
    struct warmcell_command command = execution_command(self, script, words.after_dashes, timeout);

    command.flags = WARMCELL_NO_COMMIT;

    struct error err;
    struct warmcell_error error;
    bool begun = session_begin(self, &options, &err) == 0;
    warmcell_sandbox *sandbox = begun ? session_claim(&options, &error) : NULL;
    int status = sandbox ? execution_run(sandbox, command, &error) : -1;
    if (status > 0)
        denials_explain(sandbox);
    session_end();
    return status < 0 ? command_failed(self, begun ? error.message : err.text) : status;
}

const struct command command_run = {
    .name = "run",
    .summary = "Run one command in a fresh sandbox",
    .usage = "[OPTIONS] (-c SCRIPT | -- ARGV...)",
    .details = "When no manager is named or running, it starts a private one with gVisor. That has a network "
               "only with "
               "--allow,\nwhich needs root.\n" EXIT_STATUSES,
    .example = "warmcell run --copy data.csv -- wc -l data.csv",
    .runs_command = true,
    .main = run_main,
};
