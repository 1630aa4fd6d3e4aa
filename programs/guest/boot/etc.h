/* The files of /etc that describe the sandbox, not the host. */
#pragma once

#include "programs/guest/settings.h"

#define COMMAND_USER "user"

int etc_generate(const char *folder, const struct settings *settings, struct error *err);
