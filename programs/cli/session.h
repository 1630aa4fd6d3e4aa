/* The one sandbox that `run` or `mcp` holds, from a manager that is running or from a private one. It is
 * released when the session ends, and at SIGINT, SIGTERM or SIGHUP. A process has one session. */
#pragma once

#include "lib/base/error.h"
#include "programs/cli/execution.h"

struct session_options {
    const char *manager;
    const char *config;
    const char *pool;
    struct strv allow;
    struct strv env;
    struct strv copies;
    struct strv exclude;
    bool copies_may_fail; /* for paths of them; session_claim() then returns the sandbox, with that error */
};

#define SESSION_FLAGS(options) \
    {"--copy", "SRC[:DST]", "copy a file or a tree in first; by default into the workdir", \
     .list = &(options)->copies}, \
        {"--exclude", "GLOB", "leave out what matches, as in `find`, of the trees to copy", \
         .list = &(options)->exclude}, \
        FLAG_ENV(&(options)->env), FLAG_POOL(&(options)->pool), FLAG_ALLOW(&(options)->allow), \
        {"--config", "F", "start a private manager with this config's pool", .text = &(options)->config}, \
        FLAG_MANAGER(&(options)->manager)

/* Exits on bad usage. It may fork, so call it before the process has used gRPC or started a thread. */
int session_begin(const struct command *self, struct session_options *options, struct error *err);
/* Claims a sandbox and copies in, or returns NULL. One that it claimed before is released, but its object
 * stays valid. */
warmcell_sandbox *session_claim(const struct session_options *options, struct warmcell_error *error);
/* Also after a failed beginning. The objects stay, since other threads may be using them. */
void session_end(void);

void session_options_clear(struct session_options *options);
