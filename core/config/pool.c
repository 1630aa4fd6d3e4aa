#include "core/config/pool.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "core/config/digest.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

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

static int read_plugin(const struct config_reader *reader, const config_setting_t *pool, uint32_t kind,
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

static int read_network(const struct config_reader *reader, const config_setting_t *group,
                        struct pool_config *pool)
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

static int read_sandbox(const struct config_reader *reader, const config_setting_t *group,
                        struct pool_config *pool)
{
    bool skipped = reader->stored && reader->stored->without_sandbox;
    return sandbox_config_read(&pool->sandbox, &reader->place, skipped ? NULL : group_child(group, "sandbox"),
                               reader->folder);
}

int pool_config_read(struct config_reader reader, const config_setting_t *group, struct pool_config *pool)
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
    pool->config_digest = digest_members(digest_places(reader.config, reader.folder), group,
                                         NAMES("sandbox", "allocator", "policy", "egress"));
    pool->estimator_digest = digest_members(HASH_START, group, NAMES("estimator"));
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

void pool_config_clear(struct pool_config *pool)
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
