/* Allow rules on the command line, and what a policy refused, in words. */
#pragma once

#include "programs/cli/command.h"
#include "sdk/c/control.h"

/* It exits on a bad rule. */
void check_rules(const struct command *self, const struct strv *texts);

/* HOST, or HOST:PORT[/udp]. */
NEVER_NULL char *denial_target(const PROTO(Denial) * denial);
/* What the user can do about it. */
NEVER_NULL char *denial_advice(const PROTO(Denial) * denial);
/* For a command that failed: prints to stderr what its sandbox was refused, if anything. */
void denials_explain(warmcell_sandbox *sandbox);
