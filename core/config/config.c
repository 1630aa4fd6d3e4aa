#include "core/config/config.h"

#include <string.h>

#include "core/config/manager.h"
#include "core/config/pool.h"
#include "core/config/source.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

enum {
    MAX_POOLS = 256
};

static const struct warmcell_option no_options[] = {{0}};

static bool is_wanted(const struct config_reader *reader, const config_setting_t *pool)
{
    const char *name = NULL;
    return !reader->stored ||
           (config_setting_lookup_string(pool, "name", &name) && strcmp(name, reader->stored->name) == 0);
}

static int read_root(const struct config_reader *reader, const config_setting_t *root)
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
        if (is_wanted(reader, pool) &&
            pool_config_read(*reader, pool, &config->pools[config->pool_count++]) < 0)
            return error_result(place->err);
    }
    return config->pool_count ? 0 : place_refuse(place, pools, "it has no pool of that name");
}

/* `reader` has only the choices of how to read. */
static struct config *parse(const char *file, const char *text, struct config_reader reader,
                            struct error *err)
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
    return text ? parse(path, text, (struct config_reader){.is_private = is_private}, err) : NULL;
}

struct config *config_restore(const struct stored_pool *stored, struct error *err)
{
    return parse(stored->path, stored->text, (struct config_reader){.is_private = true, .stored = stored},
                 err);
}

struct config *config_embedded(const char *allocator, struct error *err)
{
    struct config *config = parse("(default config)", "pools = ( { name = \"default\"; } );",
                                  (struct config_reader){.default_allocator = allocator}, err);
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
        pool_config_clear(&config->pools[i]);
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
            pool_config_clear(&config->pools[i]);
    config->pools[0] = config->pools[index];
    config->pool_count = 1;
}
