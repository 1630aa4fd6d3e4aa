#include "core/config/config.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "core/config/digest.h"
#include "core/config/manager.h"
#include "core/config/source.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum {
    MAX_POOLS = 256
};

static const struct warmcell_option no_options[] = {{0}};

static const struct warmcell_option pool_schema[] = {
    {.name = "name",
     .type = WARMCELL_OPTION_STRING,
     .flags = WARMCELL_OPTION_REQUIRED,
     .help = "each pool has one"},
    {.name = "min", .type = WARMCELL_OPTION_INTEGER, .default_value = "2", .maximum = 1e6},
    {.name = "max", .type = WARMCELL_OPTION_INTEGER, .default_value = "32", .maximum = 1e6},
    {.name = "capacity", .type = WARMCELL_OPTION_INTEGER, .minimum = 1, .maximum = 1e6},
    {.name = "max_starting", .type = WARMCELL_OPTION_INTEGER, .minimum = 1, .maximum = 1e6},
    {.name = "hit_goal",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "0.99",
     .minimum = 0.01,
     .maximum = 0.999999},
    {.name = "lease",
     .type = WARMCELL_OPTION_DURATION,
     .default_value = "10m",
     .minimum = MIN_LEASE,
     .maximum = MAX_LEASE},
    {0},
};

struct reader {
    struct place place;
    struct config *config;
    const char *folder;
    const char *default_allocator;
    bool is_private;
    const struct stored_pool *stored; /* NULL for a whole config */
};

static int refuse_nameless(const struct place *place, const config_setting_t *group, const char *kind)
{
    for (int i = 0; config_setting_is_group(group) && i < config_setting_length(group); i++) {
        const config_setting_t *member = config_setting_get_elem(group, (unsigned)i);
        autofree char *suggestion = text_suggest(config_setting_name(member), NAMES("plugin"));
        if (strcmp(config_setting_name(member), "plugin") != 0 && text_after(suggestion, "; did"))
            return place_refuse(place, member, "%s has no setting \"%s\"%s", kind,
                                config_setting_name(member), suggestion);
    }
    return place_refuse(place, group, "write %s = { plugin = \"NAME\"; }; `warmcell plugins` lists the names",
                        kind);
}

static int read_plugin(const struct reader *reader, const config_setting_t *pool, uint32_t kind,
                       const char *fallback, struct plugin_config *choice)
{
    const struct place *place = &reader->place;
    const char *kind_name = plugin_kind_name(kind);
    const config_setting_t *group = group_child(pool, kind_name);
    const char *name = fallback;
    if (group && (!config_setting_is_group(group) || !config_setting_lookup_string(group, "plugin", &name)))
        return refuse_nameless(place, group, kind_name);
    if (!name)
        return 0;

    const config_setting_t *line = group ? group_line_of(group, "plugin") : pool;
    autofree char *located = strchr(name, '/') ? path_from(reader->folder, name) : xstrdup(name);
    choice->line = config_setting_source_line(line);
    choice->plugin = plugin_load(located, kind, &reader->config->plugin_path, place->err);
    if (!choice->plugin)
        return place_locate(place, line);

    autofree char *label = xformat("%s \"%s\" has no option", kind_name, choice->plugin->descriptor.name);
    const struct group_rules rules = {
        .label = label, .schema = choice->plugin->schema, .others = NAMES("plugin")};
    return group_read(place, group, &rules, &choice->options);
}

/* It becomes the name of a folder. */
bool config_is_pool_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || (length && name[length] && strchr("._-", name[length])))
        length++;
    return length > 0 && length < 64 && !name[length];
}

/* A bound that was left out gives way to those that were written. */
static int read_bounds(const struct place *place, const config_setting_t *group, const struct options *values,
                       struct pool_config *pool)
{
    const struct option_value *min = options_get(values, "min");
    const struct option_value *max = options_get(values, "max");
    const struct option_value *capacity = options_get(values, "capacity");
    pool->capacity = capacity->given ? (uint32_t)capacity->integer : WARMCELL_NO_LIMIT;
    pool->min = (uint32_t)(min->given ? min->integer : MIN(MIN(min->integer, max->integer), pool->capacity));
    pool->max = (uint32_t)(max->given ? max->integer : MAX(max->integer, pool->min));
    pool->max_starting = (uint32_t)options_get(values, "max_starting")->integer;

    if (pool->min > pool->max)
        return place_refuse(place, group_line_of(group, "min"), "min (%u) is above max (%u)", pool->min,
                            pool->max);
    if (pool->min > pool->capacity)
        return place_refuse(place, group_line_of(group, "min"), "min (%u) is above capacity (%u)", pool->min,
                            pool->capacity);
    return 0;
}

static int read_network(const struct reader *reader, const config_setting_t *group, struct pool_config *pool)
{
    const struct place *place = &reader->place;
    const config_setting_t *egress = group_child(group, "egress");
    if (egress_config_read(&pool->egress, place, egress) < 0 ||
        read_plugin(reader, group, WARMCELL_KIND_POLICY, NULL, &pool->policy) < 0)
        return error_result(place->err);
    if (!pool->policy.plugin && (pool->egress.always.count || pool->egress.permit.count))
        return place_refuse(place, egress,
                            "egress needs a policy to enforce it; add policy = { plugin = \"%s\"; };",
                            WARMCELL_DEFAULT_POLICY);
    return 0;
}

/* What names and relative paths mean depends on these. */
static uint64_t digest_places(const struct config *config, const char *folder)
{
    uint64_t digest = hash_text(HASH_START, folder);
    for (size_t i = 0; i < config->plugin_path.count; i++)
        digest = hash_text(digest, config->plugin_path.items[i]);
    return digest;
}

static int read_sandbox(const struct reader *reader, const config_setting_t *group, struct pool_config *pool)
{
    bool skipped = reader->stored && reader->stored->without_sandbox;
    return sandbox_config_read(&pool->sandbox, &reader->place, skipped ? NULL : group_child(group, "sandbox"),
                               reader->folder);
}

static int read_pool(struct reader reader, const config_setting_t *group, struct pool_config *pool)
{
    const struct place *place = &reader.place;
    if (!config_setting_is_group(group))
        return place_refuse(place, group, "each pool is a group, like { name = \"default\"; }");
    const char *name = "";
    autofree char *context =
        config_setting_lookup_string(group, "name", &name) ? xformat("pool \"%s\": ", name) : NULL;
    reader.place.context = context ? context : "pool: ";

    const struct group_rules rules = {
        .label = "there is no setting",
        .schema = pool_schema,
        .others = NAMES("sandbox", "allocator", "estimator", "policy", "egress", "access")};
    autooptions struct options values = {0};
    if (group_read(place, group, &rules, &values) < 0)
        return error_result(place->err);
    if (!config_is_pool_name(name))
        return place_refuse(
            place, group_line_of(group, "name"),
            "a name is 1 to 63 letters, digits, '.', '_' or '-', and starts with a letter or digit");
    for (const struct pool_config *other = reader.config->pools; other < pool; other++)
        if (strcmp(other->name, name) == 0)
            return place_refuse(place, group_line_of(group, "name"), "an earlier pool has this name too");

    pool->name = xstrdup(name);
    pool->hit_goal = options_get(&values, "hit_goal")->number;
    pool->lease = options_get(&values, "lease")->integer;
    pool->recipe = digest_members(digest_places(reader.config, reader.folder), group,
                                  NAMES("sandbox", "allocator", "policy", "egress"));
    pool->estimator_recipe = digest_members(HASH_START, group, NAMES("estimator"));
    pool->settings = digest_members(
        HASH_START, group, NAMES("min", "max", "capacity", "max_starting", "hit_goal", "lease", "access"));
    if (read_bounds(place, group, &values, pool) < 0 || read_sandbox(&reader, group, pool) < 0 ||
        read_plugin(&reader, group, WARMCELL_KIND_ALLOCATOR, reader.default_allocator, &pool->allocator) < 0)
        return error_result(place->err);
    if (!reader.stored && (read_plugin(&reader, group, WARMCELL_KIND_ESTIMATOR, WARMCELL_DEFAULT_ESTIMATOR,
                                       &pool->estimator) < 0 ||
                           access_config_read(&pool->access, place, group_child(group, "access")) < 0))
        return error_result(place->err);
    return read_network(&reader, group, pool);
}

static bool is_wanted(const struct reader *reader, const config_setting_t *pool)
{
    const char *name = NULL;
    return !reader->stored ||
           (config_setting_lookup_string(pool, "name", &name) && strcmp(name, reader->stored->name) == 0);
}

static int read_root(const struct reader *reader, const config_setting_t *root)
{
    const struct place *place = &reader->place;
    const struct group_rules rules = {
        .label = "there is no setting", .schema = no_options, .others = NAMES("manager", "pools")};
    autooptions struct options values = {0};
    if (group_read(place, root, &rules, &values) < 0 ||
        manager_config_read(reader->config, place, group_child(root, "manager"), reader->folder,
                            reader->is_private) < 0)
        return error_result(place->err);

    const config_setting_t *pools = group_child(root, "pools");
    int count = pools && config_setting_is_list(pools) ? config_setting_length(pools) : 0;
    if (count < 1 || count > MAX_POOLS)
        return place_refuse(place, pools,
                            "\"pools\" must list 1 to %d pools, like pools = ( { name = \"default\"; } );",
                            MAX_POOLS);

    struct config *config = reader->config;
    config->pools = xcalloc((size_t)count, sizeof *config->pools);
    for (unsigned i = 0; i < (unsigned)count; i++) {
        const config_setting_t *pool = config_setting_get_elem(pools, i);
        if (is_wanted(reader, pool) && read_pool(*reader, pool, &config->pools[config->pool_count++]) < 0)
            return error_result(place->err);
    }
    return config->pool_count ? 0 : place_refuse(place, pools, "it has no pool of that name");
}

/* `reader` has only the choices of how to read. */
static struct config *parse(const char *file, const char *text, struct reader reader, struct error *err)
{
    __attribute__((cleanup(config_destroy))) config_t tree;
    config_init(&tree);
    if (!config_read_string(&tree, text)) {
        error_fill(err, EINVAL, "%s:%d: %s", file, config_error_line(&tree), config_error_text(&tree));
        return NULL;
    }

    struct config *config = reader.config = xmalloc(sizeof *config);
    *config = (struct config){
        .references = 1, .file = xstrdup(file), .path = path_absolute(file), .text = xstrdup(text)};
    autofree char *folder = path_parent(config->path);
    reader.folder = folder;
    reader.place = (struct place){.file = file, .context = "", .err = err};
    if (!reader.default_allocator)
        reader.default_allocator = WARMCELL_DEFAULT_ALLOCATOR;
    if (read_root(&reader, config_root_setting(&tree)) == 0)
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load(const char *path, bool is_private, struct error *err)
{
    autofree char *text = source_read(path, err);
    return text ? parse(path, text, (struct reader){.is_private = is_private}, err) : NULL;
}

struct config *config_restore(const struct stored_pool *stored, struct error *err)
{
    return parse(stored->path, stored->text, (struct reader){.is_private = true, .stored = stored}, err);
}

struct config *config_embedded(const char *allocator, struct error *err)
{
    struct config *config = parse("(default config)", "pools = ( { name = \"default\"; } );",
                                  (struct reader){.default_allocator = allocator}, err);
    if (config)
        config->is_embedded = true;
    return config;
}

int config_set_policy(struct config *config, const char *plugin, struct error *err)
{
    struct plugin_config *choice = &config->pools[0].policy;
    options_clear(&choice->options);
    plugin_free(TAKE(choice->plugin));
    if (!plugin)
        return 0;
    choice->plugin = plugin_load(plugin, WARMCELL_KIND_POLICY, &config->plugin_path, err);
    return choice->plugin ? options_init(&choice->options, choice->plugin->schema, err) : error_result(err);
}

struct config *config_embedded_for(const char *const *allow, struct error *err)
{
    autorules struct rules rules = {0};
    for (const char *const *at = allow; at && *at; at++)
        if (rules_parse(&rules, *at, err) < 0)
            return NULL;
    struct config *config = config_embedded(NULL, err);
    if (!config || !rules.count)
        return config;
    config->pools[0].egress.permits_all = true;
    if (config_set_policy(config, WARMCELL_DEFAULT_POLICY, err) < 0)
        config_free(TAKE(config));
    return config;
}

static void clear_pool(struct pool_config *pool)
{
    struct plugin_config *choices[] = {&pool->allocator, &pool->estimator, &pool->policy};
    for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
        options_clear(&choices[i]->options);
        plugin_free(choices[i]->plugin);
    }
    sandbox_config_clear(&pool->sandbox);
    egress_config_clear(&pool->egress);
    access_config_clear(&pool->access);
    free(pool->name);
}

struct config *config_share(struct config *config)
{
    config->references++;
    return config;
}

void config_free(struct config *config)
{
    if (!config || --config->references)
        return;
    for (size_t i = 0; i < config->pool_count; i++)
        clear_pool(&config->pools[i]);
    strv_clear(&config->plugin_path);
    free(config->record);
    free(config->audit);
    free(config->metrics.text);
    free(config->path);
    free(config->text);
    free(config->pools);
    free(config->state_dir);
    free(config->socket_path);
    remote_config_clear(&config->remote);
    free(config->file);
    free(config);
}

int config_find_pool(const struct config *config, const char *name, struct error *err)
{
    if (text_is_empty(name) && config->pool_count == 1)
        return 0;
    const char *wanted = text_is_empty(name) ? "default" : name;
    autostrv struct strv names = {0};
    for (size_t i = 0; i < config->pool_count; i++) {
        if (strcmp(config->pools[i].name, wanted) == 0)
            return (int)i;
        strv_add(&names, config->pools[i].name);
    }
    autofree char *shown = xstrndup(wanted, 64);
    autofree char *suggestion = text_suggest(shown, strv_items(&names));
    return error_set(err, ENOENT, "there is no pool \"%s\"%s", shown, suggestion);
}

void config_take_places(struct config *config, const struct config *running)
{
    const char *listen = running->remote.listen.text;
    free(config->state_dir);
    free(config->remote.listen.text);
    config->state_dir = xstrdup(running->state_dir);
    config->remote.listen = running->remote.listen;
    config->remote.listen.text = listen ? xstrdup(listen) : NULL;
    memcpy(config->manager_id, running->manager_id, sizeof config->manager_id);
}

void config_keep_pool(struct config *config, size_t index)
{
    for (size_t i = 0; i < config->pool_count; i++)
        if (i != index)
            clear_pool(&config->pools[i]);
    config->pools[0] = config->pools[index];
    config->pool_count = 1;
}
