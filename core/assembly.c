#include "core/assembly.h"

#include <unistd.h>

#include "core/install.h"
#include "lib/base/text.h"

const char *assembly_isolation(const struct assembly *assembly)
{
    static const char *const names[] = {
        [WARMCELL_ISOLATION_SHARED_KERNEL] = "shared-kernel",
        [WARMCELL_ISOLATION_USER_KERNEL] = "user-kernel",
        [WARMCELL_ISOLATION_VM] = "vm",
    };
    return assembly->info.isolation < ARRAY_SIZE(names) ? names[assembly->info.isolation] : NULL;
}

static int open_allocator(struct assembly *assembly, const struct instance_setup *setup, struct error *err)
{
    const struct sandbox_config *sandbox = &assembly->config->sandbox;
    assembly->shim_path = install_path("guest/warmcell-shim");
    assembly->guest_path = install_path("guest/warmcell-guest");
    const char *const programs[] = {assembly->shim_path, assembly->guest_path};
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        if (access(programs[i], X_OK) < 0)
            return error_errno(err, "warmcell is not wholly installed: cannot run %s", programs[i]);
    sandbox_config_guest_args(sandbox, &assembly->guest_args);
    assembly->settings = (struct warmcell_sandbox_settings){
        .size = sizeof assembly->settings,
        .pids = sandbox->pids,
        .memory = (uint64_t)sandbox->memory,
        .disk = (uint64_t)sandbox->disk,
        .cpus = sandbox->cpus,
        .rootfs = sandbox->rootfs,
        .image = sandbox->image,
        .file_roots = strv_items(&sandbox->file_roots),
        .mount_sources = strv_items(&sandbox->mount_sources),
        .mount_targets = strv_items(&sandbox->mount_targets),
        .guest_path = assembly->shim_path,
        .bare_guest_path = assembly->guest_path,
        .guest_args = strv_items(&assembly->guest_args),
    };

    struct instance *allocator = assembly->allocator =
        instance_open(&assembly->config->allocator, setup, err);
    if (!allocator)
        return error_result(err);
    struct warmcell_message failure = {""};
    assembly->info = (struct warmcell_allocator_info){.size = sizeof assembly->info};
    int32_t status = allocator->plugin->calls.allocator.describe(allocator->self, &assembly->settings,
                                                                 &assembly->info, &failure);
    if (status != 0)
        return abi_failure(status, &failure, err);

    if (!assembly_isolation(assembly))
        return error_set(err, EPROTO, "it declares no isolation class that this warmcell knows");
    if (!assembly->config->policy.plugin && !(assembly->info.attachments & WARMCELL_ATTACHMENT_NONE))
        return error_set(err, ENONET, "its sandboxes always have a network, so the pool needs a policy");
    assembly->attachment = WARMCELL_ATTACHMENT_NONE;
    return 0;
}

static int enforces(const struct assembly *assembly, const struct warmcell_rule *rule, struct error *err)
{
    const struct instance *policy = assembly->policy;
    const struct warmcell_policy *calls = &policy->plugin->calls.policy;
    if (!(assembly->rule_kinds & rule->kind))
        return error_set(err, ENOTSUP, "policy \"%s\" cannot enforce a rule of this kind",
                         policy->plugin->descriptor.name);
    struct warmcell_message failure = {""};
    int32_t status = calls->accepts ? calls->accepts(policy->self, rule, &failure) : 0;
    return status == 0 ? 0 : abi_failure(status, &failure, err);
}

int assembly_permits(const struct pool_config *pool, const struct warmcell_rule *rule, struct error *err)
{
    const struct egress_config *egress = &pool->egress;
    if (egress->permits_all || rules_cover(rules_items(&egress->permit), rule) ||
        rules_cover(rules_items(&egress->always), rule))
        return 0;
    autostrv struct strv texts = {0};
    rules_texts(rules_items(&egress->permit), &texts);
    autofree char *list = text_join(strv_items(&texts));
    return error_set(err, EPERM,
                     "cannot allow \"%s\": it is more than egress.permit of pool \"%s\", which is %.400s%s",
                     rule->text, pool->name, texts.count ? list : "empty", strlen(list) > 400 ? "..." : "");
}

int assembly_grants(const struct assembly *assembly, const struct warmcell_rule *rule, struct error *err)
{
    if (!assembly->policy)
        error_fill(err, ENOTSUP, "the pool has no network policy, so its sandboxes have no network");
    else if (assembly_permits(assembly->config, rule, err) < 0)
        return error_result(err);
    else if (enforces(assembly, rule, err) == 0)
        return 0;
    return error_wrap(err, "cannot allow \"%s\"", rule->text);
}

static int open_policy(struct assembly *assembly, const struct instance_setup *setup, struct error *err)
{
    const struct egress_config *config = &assembly->config->egress;
    const struct warmcell_egress egress = {.size = sizeof egress,
                                           .always = rules_items(&config->always),
                                           .permit = rules_items(&config->permit),
                                           .private_ranges = rules_items(&config->private_ranges)};

    struct instance *policy = assembly->policy = instance_open(&assembly->config->policy, setup, err);
    if (!policy)
        return error_result(err);
    struct warmcell_message failure = {""};
    struct warmcell_policy_info info = {.size = sizeof info};
    int32_t status = policy->plugin->calls.policy.describe(policy->self, &egress, &info, &failure);
    if (status != 0)
        return abi_failure(status, &failure, err);

    assembly->rule_kinds = info.rule_kinds;
    for (rule_list at = egress.always; *at; at++)
        if (enforces(assembly, *at, err) < 0)
            return error_wrap(err, "egress.always has \"%s\"", (*at)->text);

    uint32_t shared = info.attachments & assembly->info.attachments;
    if (!shared)
        return error_set(err, EINVAL,
                         "it cannot guard any network that allocator \"%s\" can attach a sandbox to",
                         assembly->allocator->plugin->descriptor.name);
    uint32_t networks = shared & ~(uint32_t)WARMCELL_ATTACHMENT_NONE;
    assembly->attachment = networks ? networks & -networks : WARMCELL_ATTACHMENT_NONE;
    return 0;
}

/* A plugin that no file has named has no line. */
static int locate(const struct config *config, const struct pool_config *pool,
                  const struct plugin_config *choice, struct error *err)
{
    const struct warmcell_plugin *plugin = &choice->plugin->descriptor;
    error_prefix(err, "%s \"%s\"", plugin_kind_name(plugin->kind), plugin->name);
    return choice->line ? error_wrap(err, "%s:%u: pool \"%s\"", config->file, choice->line, pool->name)
                        : error_result(err);
}

int assembly_open(struct assembly *assembly, const struct config *config, const struct pool_config *pool,
                  struct assembly_setup where, struct error *err)
{
    const struct instance_setup setup = {.pool = pool->name,
                                         .generation = where.generation,
                                         .state_dir = config->state_dir,
                                         .manager_id = config->manager_id,
                                         .loop = where.loop,
                                         .events = where.events};
    *assembly = (struct assembly){.config = pool};
    if (open_allocator(assembly, &setup, err) < 0)
        return locate(config, pool, &pool->allocator, err);
    if (pool->policy.plugin && open_policy(assembly, &setup, err) < 0)
        return locate(config, pool, &pool->policy, err);
    return 0;
}

struct instance *assembly_open_estimator(const struct config *config, const struct pool_config *pool,
                                         struct error *err)
{
    struct instance *estimator =
        instance_open(&pool->estimator, &(struct instance_setup){.pool = pool->name}, err);
    if (!estimator)
        locate(config, pool, &pool->estimator, err);
    return estimator;
}

int assembly_start_policy(const struct assembly *assembly, const struct config *config, bool is_private,
                          struct error *err)
{
    const struct instance *policy = assembly->policy;
    if (!policy || !policy->plugin->calls.policy.start)
        return 0;
    autofree char *plugins = install_path("plugins");
    struct address_text address = address_format(&config->remote.listen.address);
    bool over_tcp = assembly->info.flags & WARMCELL_ALLOCATOR_TCP;
    const struct warmcell_policy_setup setup = {
        .size = sizeof setup,
        .flags = (is_private ? WARMCELL_POLICY_PRIVATE : 0) | (over_tcp ? WARMCELL_POLICY_TCP_GUESTS : 0) |
                 (assembly->info.flags & WARMCELL_ALLOCATOR_HOST_SHIMS ? WARMCELL_POLICY_HOST_SHIMS : 0),
        .plugin_dir = plugins,
        .public_address = config->remote.listen.text ? address.text : NULL};
    struct warmcell_message failure = {""};
    int32_t status = policy->plugin->calls.policy.start(policy->self, &setup, &failure);
    if (status == 0)
        return 0;
    abi_failure(status, &failure, err);
    return locate(config, assembly->config, &assembly->config->policy, err);
}

int assembly_retire_policy(const struct assembly *assembly, struct error *err)
{
    const struct instance *policy = assembly->policy;
    if (!policy || !policy->plugin->calls.policy.retire)
        return 0;
    struct warmcell_message failure = {""};
    int32_t status = policy->plugin->calls.policy.retire(policy->self, &failure);
    return status == 0 ? 0 : abi_failure(status, &failure, err);
}

void assembly_close(struct assembly *assembly)
{
    instance_close(assembly->allocator);

    instance_close(assembly->policy);
    strv_clear(&assembly->guest_args);
    free(assembly->shim_path);
    free(assembly->guest_path);
    *assembly = (struct assembly){0};
}

struct pool_limits assembly_limits(const struct assembly *assembly, const struct pool_config *pool)
{
    uint32_t max_starting = pool->max_starting ? pool->max_starting : assembly->info.max_starting;
    return (struct pool_limits){
        .min = pool->min,
        .max = pool->max,
        .capacity = pool->capacity,
        .max_starting = max_starting ? max_starting : WARMCELL_NO_LIMIT,
        .hit_goal = pool->hit_goal,
        .start_timeout = assembly->info.start_timeout > 0 ? assembly->info.start_timeout : MINUTE,
    };
}

void assembly_unenforced(const struct assembly *assembly, struct strv *names)
{
    static const struct {
        uint32_t bit;
        const char *name;
    } limits[] = {{WARMCELL_LIMIT_MEMORY, "memory"},
                  {WARMCELL_LIMIT_CPUS, "cpus"},
                  {WARMCELL_LIMIT_PIDS, "pids"},
                  {WARMCELL_LIMIT_DISK, "disk"}};
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
        if (assembly->info.unenforced & limits[i].bit)
            strv_add(names, limits[i].name);
}

char *assembly_unenforced_warning(const struct assembly *assembly)
{
    autostrv struct strv names = {0};
    assembly_unenforced(assembly, &names);
    autofree char *list = text_join(strv_items(&names));
    const char *reason = assembly->info.unenforced_reason;
    return names.count ? xformat("limits that are not enforced: %s; %s", list,
                                 reason ? reason : "no reason was given")
                       : NULL;
}
