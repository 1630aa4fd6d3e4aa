/* Any file is refused with its line, or gives pools that the rest of warmcell can rely on. */
#include <fcntl.h>
#include <math.h>

#include "core/config/config.h"
#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "tests/fuzz/target.h"

/* The linker sends the reader's calls here, so that no input chooses a file to load. */
struct plugin *load_built(const char *name, uint32_t kind, const struct strv *folders,
                          struct error *err) __asm__("__wrap_plugin_load");
struct plugin *load_as_asked(const char *name, uint32_t kind, const struct strv *folders,
                             struct error *err) __asm__("__real_plugin_load");
void keep_loaded(struct plugin *plugin) __asm__("__wrap_plugin_free");

/* libconfig 1.5 loses the string at which it finds a syntax error. */
const char *known_leaks(void) __asm__("__lsan_default_suppressions");

const char *known_leaks(void)
{
    return "leak:strbuf_append\nleak:libconfig_yylex\n";
}

static struct plugin *built[64];
static size_t built_count;

struct plugin *load_built(const char *name, uint32_t kind, const struct strv *folders, struct error *err)
{
    (void)folders;
    for (size_t i = 0; i < built_count; i++)
        if (built[i]->descriptor.kind == kind && strcmp(built[i]->descriptor.name, name) == 0)
            return built[i];
    error_fill(err, ENOENT, "there is no plugin \"%s\"", name);
    return NULL;
}

void keep_loaded(struct plugin *plugin)
{
    (void)plugin;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    autofree char *program = read_link(AT_FDCWD, "/proc/self/exe");
    autofree char *folder = path_parent(program);
    autostrv struct strv folders = {0};
    autostrv struct strv names = {0};
    strv_addf(&folders, "%s/../../plugins", folder);
    plugin_list_names(&folders, &names);
    assert(names.count > 0 && names.count <= ARRAY_SIZE(built));
    for (; built_count < names.count; built_count++) {
        built[built_count] = load_as_asked(names.items[built_count], 0, &folders, &(struct error){0});
        assert(built[built_count]);
    }
    return 0;
}

static void check_sandbox(const struct sandbox_config *sandbox)
{
    assert(!sandbox->rootfs != !sandbox->image);
    assert(sandbox->memory >= 16 * MIB && sandbox->disk >= MIB && sandbox->cpus > 0 &&
           isfinite(sandbox->cpus));
    assert(sandbox->file_roots.count > 0 && sandbox->mount_sources.count == sandbox->mount_targets.count);
    for (size_t i = 0; i < sandbox->file_roots.count; i++) {
        autofree char *tidy = path_tidy(sandbox->file_roots.items[i]);
        assert(tidy && tidy[1] && strcmp(tidy, sandbox->file_roots.items[i]) == 0);
    }
    autostrv struct strv arguments = {0};
    sandbox_config_guest_args(sandbox, &arguments);
    assert(arguments.count % 2 == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = input_file(data, size);
    struct error err = {0};
    struct config *config = config_load(path, size % 4 == 0, &err);
    if (!config) {
        const char *place = text_after(err.text, path);
        assert(place && place[0] == ':' && strtol(place + 1, NULL, 10) >= 1);
        return 0;
    }
    assert(config->pool_count > 0);
    for (size_t i = 0; i < config->pool_count; i++) {
        const struct pool_config *pool = &config->pools[i];
        assert(config_find_pool(config, pool->name, &err) == (int)i && !strchr(pool->name, '/'));
        assert(pool->min <= pool->max && pool->hit_goal >= 0 && pool->hit_goal <= 1);
        assert(pool->lease >= MIN_LEASE && pool->lease <= MAX_LEASE);
        assert(pool->allocator.plugin && pool->estimator.plugin);
        check_sandbox(&pool->sandbox);
    }
    config_free(config);
    return 0;
}
