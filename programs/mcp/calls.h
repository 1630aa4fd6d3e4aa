/* Tool calls, each on a thread of its own. They begin in the order of their arrival, and one on a single file
 * also ends before the next call begins, so that a read sees the write that was sent before it. Commands and
 * searches run side by side. */
#pragma once

#include "programs/cli/session.h"
#include "programs/mcp/tools.h"

/* `respond` runs on any thread, and takes the result. It does not run for a call that was cancelled. */
void calls_start(const struct session_options *options, const struct tool *tool, json_t *id,
                 json_t *arguments, void (*respond)(json_t *id, json_t *result));
void calls_cancel(const json_t *id);
/* Until none is left, or that time has come. */
void calls_await(int64_t until);
