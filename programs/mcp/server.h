/* The Model Context Protocol on stdio: JSON-RPC, one message to a line. */
#pragma once

#include "programs/cli/session.h"

/* Returns at the end of stdin, once the calls that were running have had a little time to finish. */
void mcp_serve(const struct session_options *options);
