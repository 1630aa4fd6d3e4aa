#include "core/assembly.h"
#include "lib/base/log.h"
#include "programs/cli/command.h"
#include "programs/cli/output.h"
#include "programs/manager/manager.h"

static json_t *name_of(const struct plugin_config *choice)
{
    return json_text(choice->plugin ? choice->plugin->descriptor.name : NULL);
}

static json_t *bound(uint32_t value)
{
    return value == WARMCELL_NO_LIMIT ? json_null() : json_integer(value);
}

static json_t *sandbox_json(const struct sandbox_config *sandbox)
{
    return json_pack("{so so* sI sf si sI so}", "rootfs", json_text(sandbox->rootfs), "image",
                     sandbox->image ? json_text(sandbox->image) : NULL, "memory_bytes",
                     (json_int_t)sandbox->memory, "cpus", sandbox->cpus, "pids", (int)sandbox->pids,
                     "disk_bytes", (json_int_t)sandbox->disk, "file_roots",
                     json_texts(strv_items(&sandbox->file_roots), sandbox->file_roots.count));
}

static json_t *rules_json(const struct rules *rules)
{
    autostrv struct strv texts = {0};
    rules_texts(rules_items(rules), &texts);
    return json_texts(strv_items(&texts), texts.count);
}

static json_t *egress_json(const struct egress_config *egress)
{
    return json_pack("{so so so}", "always", rules_json(&egress->always), "permit",
                     rules_json(&egress->permit), "private", rules_json(&egress->private_ranges));
}

static void describe(const struct assembly *assembly, void *pools)
{
    const struct pool_config *pool = assembly->config;
    autofree char *warning = assembly_unenforced_warning(assembly);
    if (warning)
        log_warning("pool \"%s\": %s", pool->name, warning);

    struct pool_limits limits = assembly_limits(assembly, pool);
    json_array_append_new(
        pools, json_pack("{ss so so so ss si si so so sf sf so so}", "name", pool->name, "allocator",
                         name_of(&pool->allocator), "estimator", name_of(&pool->estimator), "policy",
                         name_of(&pool->policy), "isolation", assembly_isolation(assembly), "min",
                         (int)limits.min, "max", (int)limits.max, "capacity", bound(limits.capacity),
                         "max_starting", bound(limits.max_starting), "hit_goal", limits.hit_goal,
                         "lease_seconds", (double)pool->lease / SECOND, "sandbox",
                         sandbox_json(&pool->sandbox), "egress", egress_json(&pool->egress)));
}

static void print_summary(const struct config *config)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        const struct pool_config *pool = &config->pools[i];
        printf("pool \"%s\" is valid: allocator %s, estimator %s, policy %s, %u to %u warm\n", pool->name,
               pool->allocator.plugin->descriptor.name, pool->estimator.plugin->descriptor.name,
               pool->policy.plugin ? pool->policy.plugin->descriptor.name : "none", pool->min, pool->max);
    }
}

static int check_main(const struct command *self, char **argv)
{
    const char *path = NULL;
    bool json = false;
    const struct flag flags[] = {
        {"--config", "F", "the config file", .text = &path},
        {"--json", NULL, "print each pool's main settings as JSON, defaults included", .toggle = &json},
        {0},
    };
    command_parse(self, argv, flags);
    if (!path)
        command_misused(self, "--config is required");

    struct error err;
    json_auto_t *pools = json_array();
    struct config *config = config_load(path, false, &err);
    bool valid = config && manager_check(config, describe, pools, &err) == 0;
    if (!valid)
        command_failed(self, err.text);
    else if (json)
        print_json(json_pack("{sO}", "pools", pools));
    else
        print_summary(config);
    config_free(config);
    return valid ? 0 : EXIT_USAGE;
}

const struct command command_check = {
    .name = "check",
    .summary = "Load a config and its plugins, and start nothing",
    .usage = "--config F [--json]",
    .example = "warmcell check --config conf/gvisor.conf",
    .main = check_main,
};
