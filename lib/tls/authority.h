/* A CA for one manager and its clients on other hosts. */
#pragma once

#include <stdint.h>

#include "lib/tls/tls_files.h"

int authority_generate(struct identity *authority, int64_t lifetime, struct error *err);
/* Makes all that a manager's or a client's folder holds. `name` is the client's. */
int authority_issue(const struct identity *authority, enum tls_role role, const char *name, int64_t lifetime,
                    struct tls_files *files, struct error *err);
