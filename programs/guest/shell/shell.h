/* Running a script, and learning what it did to its environment.
 *
 * A bash that takes the hook is started ahead, and reports by itself. Any other shell, such as dash,
 * BusyBox's or a static bash, is started when a script comes, and reports from an EXIT trap. */
#pragma once

#include <uv.h>

#include "programs/guest/commands/keepers.h"

/* A bash that waits for a job. All are -1 when there is none. */
struct waiting_shell {
    int keeper;
    int socket;
    int memory; /* see report.h */
};

struct shell {
    const char *path; /* NULL when the image has none */
    char *name;       /* for bash's argv[0]: with its real folder, which spares it a search of PATH */
    struct keepers *keepers;
    int null;
    int hook; /* a memfd, or -1 when the shell does not take it */
    bool is_proven;
    struct waiting_shell spare;
    uv_timer_t refill;
};

/* Starts the first shell, which goes on meanwhile. Its keeper's verdict, if that comes, says what is wrong.
 */
int shell_open(struct shell *shell, uv_loop_t *loop, struct keepers *keepers, int null, const char *workdir,
               struct error *err);
/* Waits for it. False with a verdict, when it has ended; the shell then does without the hook. */
bool shell_await_first(struct shell *shell, struct verdict *verdict);
/* Starts a spare in a moment, unless there is one by then. */
void shell_refill(struct shell *shell);

/* One script, from its start to its verdict. */
struct script_run {
    struct job job;
    char *strings; /* of the job */
    int memory;    /* of the shell that has it */
    bool took_spare;
    char *report_path; /* of a shell without the hook */
    int report_file;
};

#define SCRIPT_RUN_INIT \
    { \
        .memory = -1, .report_file = -1 \
    }

/* The request has no program or argv. Returns the keeper's socket. */
int script_start(struct script_run *run, struct shell *shell, const char *script,
                 const struct launch_request *request, struct error *err);
/* Whether a spare has yet to take the script. Another command may have stopped it, or killed it. */
bool script_is_untaken(const struct script_run *run);
/* Gives an untaken script, with the same stdio, to a new shell. */
int script_restart(struct script_run *run, struct shell *shell, const struct launch_request *request,
                   struct error *err);
/* The errno for a directory that the shell could not enter, or 0. */
int script_directory_error(const struct script_run *run);
/* Reads the directory, which is empty if it is the same, and then the variables. The list stays empty when
 * the shell did not exit, as after `exec`. */
int script_read_report(const struct script_run *run, struct strv *report, struct error *err);
void script_clear(struct script_run *run);
