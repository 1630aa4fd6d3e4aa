#include "core/plugin/loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/install.h"
#include "core/plugin/options.h"
#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

enum {
    MAX_OPTIONS = 256
};

const char *plugin_kind_name(uint32_t kind)
{
    static const char *const names[] = {
        [WARMCELL_KIND_ALLOCATOR] = "allocator",
        [WARMCELL_KIND_ESTIMATOR] = "estimator",
        [WARMCELL_KIND_POLICY] = "policy",
    };
    return kind < ARRAY_SIZE(names) ? names[kind] : NULL;
}

void abi_copy(void *ours, size_t our_size, const void *theirs)
{
    uint32_t their_size = 0;
    memcpy(&their_size, theirs, sizeof their_size);
    memset(ours, 0, our_size);
    memcpy(ours, theirs, MIN(our_size, their_size));
}

int abi_failure(int32_t status, struct warmcell_message *failure, struct error *err)
{
    int code = status < 0 && status > -4096 ? -status : EIO;
    failure->text[sizeof failure->text - 1] = '\0';
    return error_set(err, code, "%s", failure->text[0] ? failure->text : strerror(code));
}

static void search_path(const struct strv *folders, struct strv *all)
{
    autofree char *installed = install_path("plugins");
    strv_extend(all, strv_items(folders));
    strv_add(all, installed);
}

void plugin_list_names(const struct strv *folders, struct strv *names)
{
    autostrv struct strv all = {0};
    autostrv struct strv files = {0};
    search_path(folders, &all);
    for (size_t i = 0; i < all.count; i++)
        list_folder(AT_FDCWD, all.items[i], &files);

    for (size_t i = 0; i < files.count; i++) {
        char *suffix = strrchr(files.items[i], '.');
        if (!suffix || strcmp(suffix, ".so") != 0)
            continue;
        *suffix = '\0';
        if (!strv_contains(names, files.items[i]))
            strv_add(names, files.items[i]);
    }
}

static char *find(const char *name, uint32_t kind, const struct strv *folders, struct error *err)
{
    if (strchr(name, '/'))
        return path_absolute(name);

    autostrv struct strv all = {0};
    search_path(folders, &all);
    for (size_t i = 0; i < all.count; i++) {
        autofree char *path = xformat("%s/%s.so", all.items[i], name);
        if (access(path, F_OK) == 0)
            return TAKE(path);
        if (errno != ENOENT) { /* else a folder that cannot be read would silently yield another plugin */
            error_fill_errno(err, "cannot look for %s", path);
            return NULL;
        }
    }

    autostrv struct strv names = {0};
    plugin_list_names(folders, &names);
    autofree char *searched = text_join(strv_items(&all));
    autofree char *suggestion = text_suggest(name, strv_items(&names));
    error_fill(err, ENOENT, "there is no %s \"%s\" in %s%s", kind ? plugin_kind_name(kind) : "plugin", name,
               searched, suggestion);
    return NULL;
}

static const char *missing_call(const struct plugin *plugin)
{
    const __typeof__(plugin->calls) *calls = &plugin->calls;
    const struct {
        uint32_t kind;
        bool present;
        const char *name;
    } required[] = {
        {plugin->descriptor.kind, calls->common.open != NULL, "open"},
        {WARMCELL_KIND_ALLOCATOR, calls->allocator.describe != NULL, "describe"},
        {WARMCELL_KIND_ALLOCATOR, calls->allocator.create != NULL, "create"},
        {WARMCELL_KIND_ALLOCATOR, calls->allocator.destroy != NULL, "destroy"},
        {WARMCELL_KIND_ESTIMATOR, calls->estimator.decide != NULL, "decide"},
        {WARMCELL_KIND_POLICY, calls->policy.describe != NULL, "describe"},
        {WARMCELL_KIND_POLICY, calls->policy.attach != NULL, "attach"},
        {WARMCELL_KIND_POLICY, calls->policy.apply != NULL, "apply"},
        {WARMCELL_KIND_POLICY, calls->policy.detach != NULL, "detach"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(required); i++)
        if (required[i].kind == plugin->descriptor.kind && !required[i].present)
            return required[i].name;
    return NULL;
}

static int copy_schema(struct plugin *plugin, struct error *err)
{
    const char *theirs = (const char *)plugin->descriptor.options;
    size_t stride = plugin->descriptor.option_size;
    if (theirs && stride < offsetof(struct warmcell_option, default_value))
        return error_set(err, ENOEXEC, "its option_size is %zu", stride);

    plugin->schema = xcalloc(MAX_OPTIONS + 1, sizeof *plugin->schema);
    for (size_t i = 0; theirs; i++) {
        struct warmcell_option *option = &plugin->schema[i];
        memcpy(option, theirs + i * stride, MIN(stride, sizeof *option));
        if (!option->name)
            break;
        if (i == MAX_OPTIONS || strcmp(option->name, "plugin") == 0)
            return error_set(err, ENOEXEC, "it has over %d options, or one named \"plugin\"", MAX_OPTIONS);
        if (!option->help)
            option->help = "";
    }
    autooptions struct options defaults = {0};
    return options_init(&defaults, plugin->schema, err) < 0 ? error_set(err, ENOEXEC, "%s", err->text) : 0;
}

/* ENOEXEC means that the file is no plugin. */
static int inspect(struct plugin *plugin, uint32_t kind, struct error *err)
{
    const void *entry = dlsym(plugin->library.handle, "warmcell_plugin_entry");
    if (!entry)
        return error_set(err, ENOEXEC, "it does not export warmcell_plugin_entry");

    struct warmcell_plugin *descriptor = &plugin->descriptor;
    abi_copy(descriptor, sizeof *descriptor, entry);
    autofree char *versions =
        xformat("was built for plugin ABI %u.%u, and this warmcell has ABI %d.%d", descriptor->abi_major,
                descriptor->abi_minor, WARMCELL_ABI_MAJOR, WARMCELL_ABI_MINOR);
    if (descriptor->abi_major != WARMCELL_ABI_MAJOR)
        return error_set(err, EPROTO, "%s %s; rebuild it against these headers", plugin->path, versions);

    const char *actual = plugin_kind_name(descriptor->kind);
    if (!actual)
        return error_set(err, EPROTO, "%s is of the unknown kind %u (it %s)", plugin->path, descriptor->kind,
                         versions);
    if (kind && descriptor->kind != kind)
        return error_set(err, EPROTO, "%s is the wrong kind of plugin: %s, not %s (it %s)", plugin->path,
                         actual, plugin_kind_name(kind), versions);
    if (text_is_empty(descriptor->name) || !text_is_printable(descriptor->name) || !descriptor->version ||
        !descriptor->calls)
        return error_set(err, ENOEXEC, "its descriptor lacks a name, a version or its calls");
    if (!descriptor->summary)
        descriptor->summary = "";

    abi_copy(&plugin->calls, sizeof plugin->calls, descriptor->calls);
    const char *missing = missing_call(plugin);
    if (missing)
        return error_set(err, EPROTO, "%s lacks the required call %s() (it %s)", plugin->path, missing,
                         versions);
    return copy_schema(plugin, err);
}

struct plugin *plugin_load(const char *name, uint32_t kind, const struct strv *folders, struct error *err)
{
    char *path = find(name, kind, folders, err);
    if (!path)
        return NULL;
    struct plugin *plugin = xcalloc(1, sizeof *plugin);
    plugin->path = path;
    if (library_open(&plugin->library, path, err) == 0 && inspect(plugin, kind, err) == 0)
        return plugin;

    if (err->code == ENOEXEC)
        error_prefix(err, "%s is not a warmcell plugin for ABI %d.%d", path, WARMCELL_ABI_MAJOR,
                     WARMCELL_ABI_MINOR);
    plugin_free(plugin);
    return NULL;
}

void plugin_free(struct plugin *plugin)
{
    if (!plugin)
        return;
    library_close(&plugin->library);
    free(plugin->schema);
    free(plugin->path);
    free(plugin);
}
