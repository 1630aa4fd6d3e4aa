#include "core/config/sandbox.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "core/config/group.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

static const struct warmcell_option schema[] = {
    {.name = "rootfs", .type = WARMCELL_OPTION_STRING, .default_value = "host"},
    {.name = "image", .type = WARMCELL_OPTION_STRING},
    {.name = "memory",
     .type = WARMCELL_OPTION_SIZE,
     .default_value = "512M",
     .minimum = 16 * MIB,
     .maximum = 16384 * GIB},
    {.name = "cpus", .type = WARMCELL_OPTION_NUMBER, .default_value = "1", .minimum = 0.05, .maximum = 4096},
    {.name = "pids",
     .type = WARMCELL_OPTION_INTEGER,
     .default_value = "512",
     .minimum = 4,
     .maximum = 400000},
    {.name = "disk",
     .type = WARMCELL_OPTION_SIZE,
     .default_value = "1G",
     .minimum = MIB,
     .maximum = 16384 * GIB},
    {.name = "max_commands",
     .type = WARMCELL_OPTION_INTEGER,
     .default_value = "256",
     .minimum = 1,
     .maximum = 4096},
    {.name = "max_script",
     .type = WARMCELL_OPTION_SIZE,
     .default_value = "4M",
     .minimum = KIB,
     .maximum = 4 * MIB},
    {.name = "max_env",
     .type = WARMCELL_OPTION_SIZE,
     .default_value = "1M",
     .minimum = 4 * KIB,
     .maximum = MIB},
    {.name = "backlog",
     .type = WARMCELL_OPTION_SIZE,
     .default_value = "1M",
     .minimum = KIB,
     .maximum = 64 * MIB},
    {.name = "workdir", .type = WARMCELL_OPTION_STRING, .default_value = "/workspace"},
    {.name = "writable", .type = WARMCELL_OPTION_STRINGS},
    {.name = "env", .type = WARMCELL_OPTION_STRINGS},
    {.name = "mounts", .type = WARMCELL_OPTION_STRINGS},
    {0},
};

static char *host_folder(const char *path, const char *folder, struct error *err)
{
    autofree char *joined = path_from(folder, path);
    autofree char *real = path[0] ? realpath(joined, NULL) : NULL;
    struct stat info;
    if (real && stat(real, &info) == 0 && S_ISDIR(info.st_mode))
        return TAKE(real);
    error_fill(err, ENOENT, "\"%s\" is not a folder on this host", path[0] ? joined : "");
    return NULL;
}

static char *sandbox_folder(const char *path, struct error *err)
{
    static const char *const taken[] = {"/proc", "/sys", "/dev", "/.warmcell"};
    autofree char *tidy = path_tidy(path);
    if (!tidy || strcmp(tidy, "/") == 0) {
        error_fill(err, EINVAL, "\"%s\" must be an absolute path below /, with no \"..\"", path);
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
        if (path_is_within(tidy, taken[i])) {
            error_fill(err, EINVAL, "%s cannot be used: %s belongs to the sandbox itself", path, taken[i]);
            return NULL;
        }
    return TAKE(tidy);
}

static int add_root(struct sandbox_config *sandbox, const char *path, struct error *err)
{
    autofree char *root = sandbox_folder(path, err);
    if (!root)
        return error_result(err);
    if (!strv_contains(&sandbox->file_roots, root))
        strv_add(&sandbox->file_roots, root);
    return 0;
}

static int add_variable(struct sandbox_config *sandbox, const char *pair, struct error *err)
{
    if (!text_is_pair(pair))
        return error_set(err, EINVAL, "\"%s\" is not KEY=VALUE", pair);
    if (strlen(pair) >= 100 * KIB)
        return error_set(err, EINVAL, "a variable here is limited to 100 KiB");
    strv_set_pair(&sandbox->env, pair);
    return 0;
}

static int add_mount(struct sandbox_config *sandbox, const char *mount, const char *folder, struct error *err)
{
    const char *colon = strrchr(mount, ':');
    if (!colon || colon[1] != '/')
        return error_set(err, EINVAL,
                         "\"%s\" is not SRC:DST with an absolute DST; mounts are always read-only", mount);
    autofree char *written = xstrndup(mount, (size_t)(colon - mount));
    autofree char *source = host_folder(written, folder, err);
    autofree char *target = source ? sandbox_folder(colon + 1, err) : NULL;
    if (!target)
        return error_result(err);
    if (strv_contains(&sandbox->file_roots, target) || strv_contains(&sandbox->mount_targets, target))
        return error_set(err, EINVAL, "%s is a file root or a mount already; choose a folder below it",
                         target);
    strv_add(&sandbox->mount_sources, source);
    strv_add(&sandbox->mount_targets, target);
    return 0;
}

static int read_rootfs(struct sandbox_config *sandbox, const char *rootfs, const char *folder,
                       struct error *err)
{
    sandbox->rootfs = strcmp(rootfs, "host") == 0 ? xstrdup(rootfs) : host_folder(rootfs, folder, err);
    if (!sandbox->rootfs)
        return error_result(err);
    if (strcmp(sandbox->rootfs, "/") == 0)
        return error_set(err, EINVAL, "\"/\" would show all of the host's files; use \"host\"");
    return 0;
}

/* Only the allocator knows what a name may look like. */
static int read_image(struct sandbox_config *sandbox, const struct options *values, struct error *err)
{
    const char *image = options_get(values, "image")->string;
    if (options_get(values, "rootfs")->given)
        return error_set(err, EINVAL, "a sandbox has either an image or a rootfs; remove one of them");
    if (!image[0])
        return error_set(err, EINVAL, "it must not be empty");
    sandbox->image = xstrdup(image);
    return 0;
}

/* On failure, `*setting` names the one at fault. */
static int read_paths(struct sandbox_config *sandbox, const struct options *values, const char *folder,
                      const char **setting, struct error *err)
{
    if (options_get(values, *setting = "image")->given
            ? read_image(sandbox, values, err) < 0
            : read_rootfs(sandbox, options_get(values, *setting = "rootfs")->string, folder, err) < 0)
        return error_result(err);

    for (const char *const *at = strv_items(&options_get(values, *setting = "env")->strings); *at; at++)
        if (add_variable(sandbox, *at, err) < 0)
            return error_result(err);
    if (!strv_get_pair(&sandbox->env, "HOME"))
        strv_add(&sandbox->env, "HOME=" SANDBOX_HOME);

    if (add_root(sandbox, options_get(values, *setting = "workdir")->string, err) < 0 ||
        add_root(sandbox, "/tmp", err) < 0 || add_root(sandbox, "/var/tmp", err) < 0)
        return error_result(err);
    *setting = "env";
    if (add_root(sandbox, strv_get_pair(&sandbox->env, "HOME"), err) < 0)
        return error_wrap(err, "HOME");

    for (const char *const *at = strv_items(&options_get(values, *setting = "writable")->strings); *at; at++)
        if (add_root(sandbox, *at, err) < 0)
            return error_result(err);
    for (const char *const *at = strv_items(&options_get(values, *setting = "mounts")->strings); *at; at++)
        if (add_mount(sandbox, *at, folder, err) < 0)
            return error_result(err);
    return 0;
}

int sandbox_config_read(struct sandbox_config *sandbox, const struct place *place,
                        const struct config_setting_t *group, const char *folder)
{
    const struct group_rules rules = {.label = "sandbox has no setting", .schema = schema};
    autooptions struct options values = {0};
    if (group_read(place, group, &rules, &values) < 0)
        return error_result(place->err);

    sandbox->memory = options_get(&values, "memory")->integer;
    sandbox->disk = options_get(&values, "disk")->integer;
    sandbox->cpus = options_get(&values, "cpus")->number;
    sandbox->pids = (uint32_t)options_get(&values, "pids")->integer;

    sandbox->max_commands = options_get(&values, "max_commands")->integer;
    sandbox->max_script = options_get(&values, "max_script")->integer;
    sandbox->max_env = options_get(&values, "max_env")->integer;
    sandbox->backlog = options_get(&values, "backlog")->integer;

    const char *setting = NULL;
    if (read_paths(sandbox, &values, folder, &setting, place->err) < 0)
        return place_refuse(place, group_line_of(group, setting), "%s: %s", setting, place->err->text);
    return 0;
}

void sandbox_config_clear(struct sandbox_config *sandbox)
{
    free(sandbox->rootfs);
    free(sandbox->image);
    strv_clear(&sandbox->file_roots);
    strv_clear(&sandbox->env);
    strv_clear(&sandbox->mount_sources);
    strv_clear(&sandbox->mount_targets);
}

void sandbox_config_guest_args(const struct sandbox_config *sandbox, struct strv *args)
{
    const struct {
        const char *flag;
        int64_t value;
    } limits[] = {
        {"--pids", sandbox->pids},
        {"--max-commands", sandbox->max_commands},
        {"--max-script", sandbox->max_script},
        {"--max-env", sandbox->max_env},
        {"--backlog", sandbox->backlog},
    };
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        strv_add(args, limits[i].flag);
        strv_addf(args, "%" PRId64, limits[i].value);
    }
    for (size_t i = 0; i < sandbox->file_roots.count; i++)
        STRV_ADD(args, "--file-root", sandbox->file_roots.items[i]);
    for (size_t i = 0; i < sandbox->env.count; i++)
        STRV_ADD(args, "--env", sandbox->env.items[i]);
}
