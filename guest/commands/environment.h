/* The variables that commands start with. */
#pragma once

#include "guest/settings.h"
#include "rpc/methods.h"

/* Text is UTF-8. LANG would say so too, but makes most programs open a dozen files as they start, which takes
 * milliseconds under gVisor. */
#define DEFAULT_LOCALE "LC_CTYPE=C.UTF-8"

void environment_init(struct strv *env, const struct settings *settings);
/* Makes `result` a copy of `base` with KEY=VALUE pairs from a client set in it. E2BIG past a limit. */
int environment_with(const struct strv *base, const ProtobufCBinaryData *pairs, size_t count,
                     struct strv *result, struct error *err);
