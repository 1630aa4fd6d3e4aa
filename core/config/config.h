/* A manager's config: every value checked, every path absolute, every plugin loaded but not yet opened. */
#pragma once

#include "core/config/access.h"
#include "core/config/egress.h"
#include "core/config/listen.h"
#include "core/config/sandbox.h"
#include "core/plugin/loader.h"
#include "core/plugin/options.h"
#include "lib/base/clock.h"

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
    struct access_config access;
    uint64_t
        config_digest; /* a digest of all the settings that decide how its sandboxes are made and guarded */
    uint64_t estimator_digest; /* of its estimator, */
    uint64_t settings;         /* and of the rest */
};

struct config {
    unsigned references;
    char *file; /* for messages */
    char *path; /* the same, absolute */
    char *text;
    bool is_embedded;
    char *socket_path; /* NULL when it listens only on TCP */
    struct remote_config remote;
    char *state_dir;
    char manager_id[17]; /* from the state folder, once a manager has taken that */
    struct strv plugin_path;
    char *record; /* NULL when claims are not recorded */
    char *audit;  /* likewise */
    struct tcp_address metrics;
    bool logs_json;
    struct pool_config *pools;
    size_t pool_count;
};

/* NULL on failure, with "FILE:LINE: why". Relative paths start at the file's folder. For a private manager,
 * only `plugin_path` of the `manager` group matters. */
struct config *config_load(const char *path, bool is_private, struct error *err);
/* A pool as an earlier config had it. */
struct stored_pool {
    const char *path;
    const char *text;
    const char *name;
    bool without_sandbox; /* take the default `sandbox` group, since the folders that it named may be gone */
};

/* A config of that one pool, with no estimator and no `access`: enough to keep and end its sandboxes. */
struct config *config_restore(const struct stored_pool *stored, struct error *err);
/* One pool, "default", with every default. `allocator` is a plugin's name, or NULL for the default one. */
struct config *config_embedded(const char *allocator, struct error *err);
/* The same for a private manager whose owner asks for these rules, a list that may be empty. With any, the
 * pool has the default policy, and permits every rule. */
struct config *config_embedded_for(const char *const *allow, struct error *err);
/* Each share is freed by a config_free() of its own. */
struct config *config_share(struct config *config);
void config_free(struct config *config);

bool config_is_pool_name(const char *name);
/* An empty or NULL name means "default", or the only pool. Returns the index. */
int config_find_pool(const struct config *config, const char *name, struct error *err);
/* Gives the first pool this policy, with its default options, in place of any other; NULL for none. */
int config_set_policy(struct config *config, const char *plugin, struct error *err);
/* Gives it the state folder, the identity and the public address of the manager that has `running`. */
void config_take_places(struct config *config, const struct config *running);
/* Drops every pool but one. */
void config_keep_pool(struct config *config, size_t index);
