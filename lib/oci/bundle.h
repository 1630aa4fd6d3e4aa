/* An OCI bundle: config.json, and a root that has nothing but mount points. */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"
#include "lib/oci/layout.h"

/* NULL when a string is not UTF-8, which makes json_pack() fail in turn. */
json_t *bundle_strings(const char *const *texts);
/* The config, for a runtime to add to; NULL as above. */
json_t *bundle_document(const struct layout *layout);
/* Accepts NULL, and fails for it. */
char *bundle_text(const json_t *document, struct error *err);

int bundle_write(const char *folder, const struct layout *layout, struct error *err);
