#include <unistd.h>

#include "programs/mcp/server.h"

static int mcp_main(const struct command *self, char **argv)
{
    static struct session_options options = {.copies_may_fail = true}; /* threads may use it to the end */
    const struct flag flags[] = {SESSION_FLAGS(&options), {0}};
    command_parse(self, argv, flags);

    struct error err;
    int result = session_begin(self, &options, &err);
    if (result == 0)
        mcp_serve(&options);
    session_end();
    if (result < 0)
        return command_failed(self, err.text);
    _exit(0);
}

const struct command command_mcp = {
    .name = "mcp",
    .summary = "Give a model a sandbox, as a Model Context Protocol server on stdio",
    .usage = "[OPTIONS]",
    .details =
        "It claims a sandbox at the first tool call, and releases it when stdin ends. When no manager is "
        "named or\nrunning, it starts a private one with gVisor. The model cannot change the allow rules.",
    .example = "warmcell mcp --copy ./project --allow example.com",
    .main = mcp_main,
};
