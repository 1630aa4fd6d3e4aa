#include "lib/oci/layout.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"

const char *const layout_capabilities[] = {
    "CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_CHOWN",
    "CAP_SETPCAP",   "CAP_SETUID",     "CAP_SETGID",       "CAP_KILL",   NULL};

/* All that `rootfs = "host"` shows. */
static const char *const host_paths[] = {"/usr", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs",
                                         "/etc/ssl/openssl.cnf"};
/* Symlinks into /usr on most hosts, and folders of programs on the rest. */
static const char *const beside_usr[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

const char *layout_add_source(struct layout *layout, const char *source)
{
    strv_add(&layout->sources, source);
    strv_addf(&layout->targets, "%s/piece%zu", layout->prefix, layout->targets.count);
    return layout->targets.items[layout->targets.count - 1];
}

static void show(struct layout *layout, const char *source, const char *target)
{
    STRV_ADD(&layout->argv, "--bind", layout_add_source(layout, source), target);
}

static void show_from_host(struct layout *layout, const char *path)
{
    autofree char *real = realpath(path, NULL);
    if (real)
        show(layout, real, path);
}

static void show_host(struct layout *layout)
{
    for (size_t i = 0; i < ARRAY_SIZE(host_paths); i++)
        show_from_host(layout, host_paths[i]);
    for (size_t i = 0; i < ARRAY_SIZE(beside_usr); i++) {
        autofree char *target = read_link(AT_FDCWD, beside_usr[i]);
        if (target)
            STRV_ADD(&layout->argv, "--symlink", target, beside_usr[i]);
        else
            show_from_host(layout, beside_usr[i]);
    }
}

static void add_network(struct layout *layout, const struct warmcell_network *network)
{
    if (network->attachment != WARMCELL_ATTACHMENT_VETH)
        return;
    layout->network = xstrdup(network->namespace_path);
    strv_extend(&layout->addresses, network->addresses);
    for (const char *const *at = network->resolvers; at && *at; at++)
        STRV_ADD(&layout->argv, "--resolver", *at);
}

/* For a shim inside the sandbox. */
static void add_shim(struct layout *layout, const struct warmcell_sandbox_spec *spec)
{
    const struct warmcell_network *network = spec->network;
    if (spec->flags & WARMCELL_SANDBOX_DIES_WITH_MANAGER)
        strv_add(&layout->argv, "--lifeline");
    if (network->guest_port) {
        strv_add(&layout->argv, "--port");
        strv_addf(&layout->argv, "%u", network->guest_port);
    }
    if (WARMCELL_HAS(struct warmcell_network, network, bootstrap_port) && network->bootstrap_port) {
        strv_add(&layout->argv, "--bootstrap-port");
        strv_addf(&layout->argv, "%u", network->bootstrap_port);
    }
}

void layout_make(struct layout *layout, const struct warmcell_sandbox_spec *spec)
{
    const struct warmcell_sandbox_settings *settings = spec->settings;
    struct strv *argv = &layout->argv;
    strv_add(&layout->sources, layout->has_shim ? settings->guest_path : settings->bare_guest_path);
    if (!layout->prefix)
        layout->prefix = "";
    strv_addf(&layout->targets, "%s/warmcell-guest", layout->prefix);

    STRV_ADD(argv, layout->targets.items[0], "--id", spec->id, "--build-root");
    strv_addf(argv, "%s" LAYOUT_STAGING, layout->prefix);
    strv_add(argv, "--disk");
    strv_addf(argv, "%" PRIu64, settings->disk);
    strv_extend(argv, settings->guest_args);
    if (layout->has_shim)
        add_shim(layout, spec);
    add_network(layout, spec->network);

    STRV_ADD(argv, "--bind", "/proc", "/proc", "--bind", "/dev", "/dev");
    if (!settings->rootfs)
        layout->image = xstrdup(settings->image);
    else if (strcmp(settings->rootfs, "host") == 0)
        show_host(layout);
    else
        STRV_ADD(argv, "--image", layout_add_source(layout, settings->rootfs));
    for (size_t i = 0; settings->mount_sources[i]; i++)
        show(layout, settings->mount_sources[i], settings->mount_targets[i]);
}

/* The guest takes the last value of a variable, so the image's go before the pool's. HOME is always the
 * pool's: it is a file root, and the image's would be that of a user whom commands do not run as. */
void layout_show_image(struct layout *layout, const char *rootfs, const struct strv *env)
{
    struct strv argv = {0};
    STRV_ADD(&argv, layout->argv.items[0], "--image", rootfs ? layout_add_source(layout, rootfs) : "/");
    for (size_t i = 0; i < env->count; i++)
        if (!text_after(env->items[i], "HOME="))
            STRV_ADD(&argv, "--env", env->items[i]);
    strv_extend(&argv, strv_items(&layout->argv) + 1);
    strv_clear(&layout->argv);
    layout->argv = argv;
}

void layout_clear(struct layout *layout)
{
    strv_clear(&layout->sources);
    strv_clear(&layout->targets);
    strv_clear(&layout->argv);
    strv_clear(&layout->addresses);
    free(TAKE(layout->network));
    free(TAKE(layout->image));
}
