/* A job is what to run, as it passes between the guest's own processes over SOCK_SEQPACKET pairs.
 *
 * server -> init    one descriptor: the socket for a new keeper
 * server -> keeper  a job, with the descriptors below; then signals; shutting the socket down asks it to kill
 * keeper -> server  a verdict, when the command's own process has ended; unless the keeper is reusable, the
 *                   socket then closes when the last process that the command left has ended
 * server -> shell   its memory, then a job with only stdio; see programs/guest/shell/hook.c */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    JOB_STRINGS, /* a memfd: the heads below, the argv and the environment, each ending with NUL */
    JOB_STDIN,
    JOB_STDOUT,
    JOB_STDERR,
    JOB_FD_3, /* these two are optional */
    JOB_FD_4,
    JOB_DESCRIPTORS,
};

enum {
    JOB_DIRECTORY,
    JOB_FALLBACK, /* for when the directory cannot be entered; may be empty */
    JOB_PROGRAM,
    JOB_HEADS,
};

enum {
    JOB_TERMINAL = 1, /* stdin becomes the controlling terminal */
    JOB_COMMITS = 2,  /* for a shell: report the environment at exit */
};

struct job {
    uint32_t size; /* of the strings */
    uint32_t argc;
    uint32_t envc;
    uint32_t flags;
};

struct job_signal {
    int number;
    bool to_all; /* else to the command's process group */
};

/* The server sends this signal to a keeper whose command uses the most memory, and knows it only by its pid.
 */
#define KEEPER_OUT_OF_MEMORY SIGUSR1

enum verdict_kind {
    VERDICT_ENDED,         /* `value` is a wait status */
    VERDICT_BAD_DIRECTORY, /* `value` is an errno, as below */
    VERDICT_NOT_STARTED,
};

struct verdict {
    enum verdict_kind kind;
    int value;
    bool reusable; /* the keeper has no descendant left, and waits for another job */
    bool out_of_memory;
};
