/* A call about one lease, by its handle, or as an operator without one. */
#pragma once

#include "sdk/c/control.h"

struct lease_access {
    warmcell_manager *manager;
    char *token; /* NULL without a handle */
};

/* `address`, from --manager, may be NULL, and comes before the one in the handle. */
int lease_access_open(struct lease_access *access, const char *id, const char *address,
                      struct warmcell_error *error);
void lease_access_close(struct lease_access *access);
#define autoaccess __attribute__((cleanup(lease_access_close)))
