/* How the guest's own processes talk, over SOCK_SEQPACKET pairs.
 *
 * server -> init    one descriptor: the socket for a new keeper
 * server -> keeper  a job, with the descriptors below; shutting the socket down asks it to kill the command
 * keeper -> server  a verdict, when the command's own process has ended */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    JOB_STRINGS, /* a memfd: the directory, the program, the argv and the environment, each ending with NUL */
    JOB_STDIN,
    JOB_STDOUT,
    JOB_STDERR,
    JOB_SCRIPT, /* only for a script that is too long for an argument; it becomes descriptor 3 */
    JOB_DESCRIPTORS,
};

struct job {
    uint32_t size; /* of the strings */
    uint32_t argc;
    uint32_t envc;
};

enum verdict_kind {
    VERDICT_ENDED,         /* `value` is a wait status */
    VERDICT_BAD_DIRECTORY, /* `value` is an errno, as below */
    VERDICT_NOT_STARTED,
};

struct verdict {
    enum verdict_kind kind;
    int value;
    bool reusable; /* the keeper has no descendant left, and waits for another job */
};

/* Neither blocks on sending. Both return -1 with errno. */
int link_send(int socket, const void *message, size_t size, const int *descriptors, size_t count);
/* Fills `descriptors` with JOB_DESCRIPTORS entries, -1 for those not sent. Returns 0 at the end. */
ssize_t link_receive(int socket, void *message, size_t size, int *descriptors);
