/* Finds plugins, and checks them against the ABI. */
#pragma once

#include <warmcell/allocator.h>
#include <warmcell/estimator.h>
#include <warmcell/policy.h>

#include "core/plugin/library.h"
#include "lib/base/error.h"
#include "lib/base/strv.h"

/* The core's own copies, at its own sizes: what an older plugin lacks is zero. */
struct plugin {
    char *path;
    struct library library;
    struct warmcell_plugin descriptor;
    struct warmcell_option *schema; /* ends with a NULL name */
    union {
        struct warmcell_calls common;
        struct warmcell_allocator allocator;
        struct warmcell_estimator estimator;
        struct warmcell_policy policy;
    } calls;
};

/* `name` is a path when it has a slash; else NAME.so is sought in `folders`, then among the installed
 * plugins. `kind` is 0 for any. NULL on failure. */
struct plugin *plugin_load(const char *name, uint32_t kind, const struct strv *folders, struct error *err);
void plugin_free(struct plugin *plugin);

/* Adds the name of every plugin file in `folders` or installed, once each, sorted. */
void plugin_list_names(const struct strv *folders, struct strv *names);
const char *plugin_kind_name(uint32_t kind);

/* Copies a struct that starts with its size into one of ours, and zeroes the rest. */
void abi_copy(void *ours, size_t our_size, const void *theirs);
/* Turns a failed call of a plugin into an error, whatever the plugin left in its message. */
int abi_failure(int32_t status, struct warmcell_message *failure, struct error *err);
