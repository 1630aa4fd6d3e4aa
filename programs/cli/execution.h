/* What `run` and `exec` share: a command from the arguments, with our stdin, stdout and stderr as its own. */
#pragma once

#include "programs/cli/command.h"
#include "sdk/c/warmcell.h"

/* For a command with `out_of_memory`, and its `memory_limit` as text. */
#define OUT_OF_MEMORY_FORMAT "killed because the sandbox ran out of memory; sandbox.memory is %s"

#define FLAG_SCRIPT(script) \
    { \
        "-c", "SCRIPT", "run a bash script, in place of -- ARGV...", .text = (script) \
    }
#define FLAG_TIMEOUT(timeout) \
    { \
        "--timeout", "D", \
            "kill the command and all that it started after D, such as 30s, and exit with 124", \
            .duration = (timeout) \
    }
#define FLAG_ENV(env) \
    { \
        "--env", "K[=V]", "set a variable; K alone copies ours, so that it does not show in ps", \
            .list = (env) \
    }
#define FLAG_CWD(cwd) \
    { \
        "--cwd", "DIR", "the directory, for this command only", .text = (cwd) \
    }
#define FLAG_POOL(pool) \
    { \
        "--pool", "P", "the pool; by default \"default\", or the only one", .text = (pool) \
    }
#define FLAG_ALLOW(rules) \
    { \
        "--allow", "RULE", "let the sandbox reach HOST[:PORT]; the pool needs a network policy", \
            .list = (rules) \
    }

#define EXIT_STATUSES \
    "It exits as the command did: 128+N for signal N, 124 after a timeout, 126 or 127 for a program that " \
    "cannot be\n" \
    "run or found, and 125 when warmcell itself failed."

/* These two exit on bad usage. */
struct warmcell_command execution_command(const struct command *self, const char *script, char **argv,
                                          int64_t timeout);
/* Turns each K into K=V. */
void execution_resolve_env(const struct command *self, struct strv *env);

/* Returns the command's exit status, or -1 with an error. */
int execution_run(warmcell_sandbox *sandbox, struct warmcell_command command, struct warmcell_error *error);
/* The same for one that has been started. It closes the process. */
int execution_relay(warmcell_process *process, const struct warmcell_command *command,
                    struct warmcell_error *error);
