/* A manager's config: every value checked, every path absolute, every plugin loaded but not yet opened. */
#pragma once

#include "base/clock.h"
#include "core/config/egress.h"
#include "core/config/listen.h"
#include "core/config/sandbox.h"
#include "core/plugin/loader.h"
#include "core/plugin/options.h"

#define MIN_LEASE (100 * MILLISECOND)
#define MAX_LEASE (365 * DAY)

struct plugin_config {
    struct plugin *plugin; /* NULL only for a pool with no policy */
    struct options options;
    unsigned line;
};

struct pool_config {
    char *name;
    uint32_t min;
    uint32_t max;
    uint32_t capacity;     /* may be WARMCELL_NO_LIMIT */
    uint32_t max_starting; /* 0 for what the allocator suggests */
    double hit_goal;
    int64_t lease;
    struct sandbox_config sandbox;
    struct egress_config egress;
    struct plugin_config allocator;
    struct plugin_config estimator;
    struct plugin_config policy;
};

struct config {
    char *file;        /* for messages */
    char *socket_path; /* NULL when it listens only on TCP */
    struct remote_config remote;
    char *state_dir;
    char manager_id[17]; /* from the state folder, once a manager has taken that */
    struct strv plugin_path;
    char *record; /* NULL when claims are not recorded */
    struct pool_config *pools;
    size_t pool_count;
};

/* NULL on failure, with "FILE:LINE: why". Relative paths start at the file's folder. For a private manager,
 * only `plugin_path` of the `manager` group matters. */
struct config *config_load(const char *path, bool is_private, struct error *err);
/* One pool, "default", with every default. `allocator` is a plugin's name, or NULL for the default one. */
struct config *config_embedded(const char *allocator, struct error *err);
/* The same for a private manager whose owner asks for these rules, a list that may be empty. With any, the
 * pool has the default policy, and permits every rule. */
struct config *config_embedded_for(const char *const *allow, struct error *err);
void config_free(struct config *config);

/* An empty or NULL name means "default", or the only pool. Returns the index. */
int config_find_pool(const struct config *config, const char *name, struct error *err);
/* Gives the first pool this policy, with its default options, in place of any other; NULL for none. */
int config_set_policy(struct config *config, const char *plugin, struct error *err);
/* Drops every pool but one. */
void config_keep_pool(struct config *config, size_t index);
