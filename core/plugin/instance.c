#include "core/plugin/instance.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "core/engine/engine.h"
#include "core/plugin/spawn.h"
#include "lib/base/hash.h"
#include "lib/base/log.h"
#include "lib/base/random.h"

static void host_log(const struct warmcell_host *host, uint32_t level, const char *message)
{
    static const enum log_level levels[] = {LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG};
    log_at(levels[MIN(level, WARMCELL_LOG_DEBUG)], "pool \"%s\": %s: %s", host->pool,
           instance_of(host)->plugin->descriptor.name, message);
}

static int64_t host_now(const struct warmcell_host *host)
{
    struct instance_world *world = instance_of(host)->world;
    return world ? world->now(world) : clock_now();
}

static void host_random(const struct warmcell_host *host, void *buffer, uint64_t size)
{
    struct instance_world *world = instance_of(host)->world;
    if (world)
        world->random(world, buffer, size);
    else
        random_bytes(buffer, size);
}

static int64_t host_option_integer(const struct warmcell_host *host, const char *name)
{
    return options_get(instance_of(host)->options, name)->integer;
}

static double host_option_number(const struct warmcell_host *host, const char *name)
{
    return options_get(instance_of(host)->options, name)->number;
}

static const char *host_option_string(const struct warmcell_host *host, const char *name)
{
    return options_get(instance_of(host)->options, name)->string;
}

static const char *const *host_option_strings(const struct warmcell_host *host, const char *name)
{
    return strv_items(&options_get(instance_of(host)->options, name)->strings);
}

static int32_t host_spawn(const struct warmcell_host *host, const struct warmcell_spawn *theirs, int32_t *pid,
                          struct warmcell_message *failure)
{
    (void)host;
    struct warmcell_spawn request;
    struct error err;
    abi_copy(&request, sizeof request, theirs);
    int pidfd = spawn_child(&request, pid, &err);
    if (pidfd < 0)
        snprintf(failure->text, sizeof failure->text, "%s", err.text);
    return pidfd;
}

static void give_identity(struct instance *instance, const struct instance_setup *setup)
{
    autofree char *name = xformat("%s/%s", setup->manager_id, setup->pool);
    snprintf(instance->owner, sizeof instance->owner, "%016" PRIx64,
             hash_bytes(HASH_START, name, strlen(name)) ^ setup->generation);
    /* Short names, because the paths of sockets go below them. */
    bool is_policy = instance->plugin->descriptor.kind == WARMCELL_KIND_POLICY;
    autofree char *folder = xformat("%s/%s/%s", setup->state_dir, is_policy ? "net" : "run", setup->pool);
    instance->state_dir = setup->generation ? xformat("%s+%u", folder, setup->generation) : TAKE(folder);
    instance->host.owner = instance->owner;
    instance->host.state_dir = instance->state_dir;
}

struct instance *instance_open(const struct plugin_config *choice, const struct instance_setup *setup,
                               struct error *err)
{
    struct instance *instance = xcalloc(1, sizeof *instance);
    instance->plugin = choice->plugin;
    instance->options = &choice->options;
    instance->world = setup->world;
    instance->host = (struct warmcell_host){
        .size = sizeof instance->host,
        .abi_major = WARMCELL_ABI_MAJOR,
        .abi_minor = WARMCELL_ABI_MINOR,
        .pool = setup->pool,
        .log = host_log,
        .now = host_now,
        .random = host_random,
        .option_integer = host_option_integer,
        .option_number = host_option_number,
        .option_string = host_option_string,
        .option_strings = host_option_strings,
        .spawn = host_spawn,
    };

    if (choice->plugin->descriptor.kind != WARMCELL_KIND_ESTIMATOR) {
        instance->loop = setup->loop;
        instance->events = setup->events;
        if (services_start(instance, err) < 0) {
            free(instance);
            return NULL;
        }
        give_identity(instance, setup);
    }

    struct warmcell_message failure = {""};
    int32_t status = choice->plugin->calls.common.open(&instance->host, &instance->self, &failure);
    instance->open = status == 0;
    if (instance->open)
        return instance;
    abi_failure(status, &failure, err);
    instance_close(instance);
    return NULL;
}

int instance_decide(const struct instance *estimator, const struct warmcell_observation *observation,
                    struct warmcell_decision *decision, struct error *err)
{
    struct warmcell_message failure;
    failure.text[0] = '\0';
    *decision = engine_blank_decision(observation);
    int32_t status =
        estimator->plugin->calls.estimator.decide(estimator->self, observation, decision, &failure);
    return status == 0 ? 0 : abi_failure(status, &failure, err);
}

void instance_close(struct instance *instance)
{
    if (!instance)
        return;
    if (instance->open && instance->plugin->calls.common.close)
        instance->plugin->calls.common.close(instance->self);
    free(instance->state_dir);
    if (instance->loop)
        services_stop(instance);
    else
        free(instance);
}
