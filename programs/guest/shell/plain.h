/* Scripts in a shell that does not take the hook. Code in front of the script, on its first line, sets an
 * EXIT trap that writes the report to a file, and an alias that keeps the script's own EXIT trap beside ours.
 */
#pragma once

#include "programs/guest/shell/shell.h"

int plain_start(struct script_run *run, const struct shell *shell, const char *script,
                struct launch_request request, struct error *err);
int plain_read_report(const struct script_run *run, struct strv *report, struct error *err);
