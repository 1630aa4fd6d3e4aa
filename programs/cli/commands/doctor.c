#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/assembly.h"
#include "lib/base/log.h"
#include "programs/cli/command.h"
#include "programs/cli/handles.h"
#include "programs/cli/output.h"
#include "programs/manager/manager.h"
#include "programs/manager/private.h"
#include "sdk/c/control.h"

/* What is found out about one allocator with the default sandbox, or one policy with the default allocator.
 */
struct finding {
    char *name;
    uint32_t kind;
    const char *isolation;
    char *runtime;
    struct strv unenforced;
    char *warning;
    char *problem;     /* NULL when it ran a command */
    bool needs_config; /* so it is not tried */
    struct private_manager manager;
};

static void note_allocator(const struct assembly *assembly, void *context)
{
    struct finding *finding = context;
    finding->isolation = assembly_isolation(assembly);
    finding->runtime = assembly->info.runtime ? xstrdup(assembly->info.runtime) : NULL;
    finding->warning = assembly_unenforced_warning(assembly);
    assembly_unenforced(assembly, &finding->unenforced);
}

/* One that cannot do without a network gets the default policy, if that suits it. */
static int check_allocator(struct config *config, struct finding *finding, struct error *err)
{
    struct error other;
    int result = manager_check(config, note_allocator, finding, err);
    if (result == -ENONET && config_set_policy(config, WARMCELL_DEFAULT_POLICY, &other) == 0 &&
        manager_check(config, note_allocator, finding, &other) == 0)
        return 0;
    return result;
}

static void start_manager(struct finding *finding)
{
    if (finding->needs_config)
        return;
    struct error err;
    bool is_policy = finding->kind == WARMCELL_KIND_POLICY;
    struct config *config = config_embedded(is_policy ? NULL : finding->name, &err);
    if (config && (is_policy ? config_set_policy(config, finding->name, &err)
                             : check_allocator(config, finding, &err)) < 0)
        config_free(TAKE(config));
    if (config && private_manager_start(&finding->manager, config, NULL, &err) == 0)
        return;
    autofree char *prefix = xformat("%s \"%s\": ", plugin_kind_name(finding->kind), finding->name);
    const char *cause = strstr(err.text, prefix);
    finding->problem = xstrdup(cause ? cause + strlen(prefix) : err.text);
}

/* Only a real sandbox shows that the kernel allows all that the runtime needs. */
static void try_command(struct finding *finding)
{
    const struct warmcell_command command = {
        .size = sizeof command, .script = "ls -l /", .timeout = 30 * SECOND};
    struct warmcell_error error = {.message = "a trial command failed in the sandbox"};
    automanager warmcell_manager *manager = NULL;
    autosandbox warmcell_sandbox *sandbox = NULL;
    warmcell_process *process = NULL;
    const struct warmcell_event *event = NULL;
    bool failed = warmcell_manager_open(finding->manager.address, &manager, &error) ||
                  warmcell_claim(manager, NULL, &sandbox, &error) ||
                  warmcell_exec(sandbox, &command, &process, &error);
    while (!failed && (!event || event->type != WARMCELL_EVENT_EXIT))
        failed = warmcell_process_next(process, &event, &error);
    if (failed || event->exit_code != 0)
        finding->problem = xstrdup(error.message);
    warmcell_process_close(process);
}

static struct finding new_finding(const char *name, uint32_t kind, const struct plugin *plugin)
{
    struct finding finding = {.name = xstrdup(name), .kind = kind};
    for (const struct warmcell_option *at = plugin ? plugin->schema : NULL; at && at->name; at++)
        finding.needs_config |= at->flags & WARMCELL_OPTION_REQUIRED;
    if (finding.needs_config)
        finding.problem =
            xstrdup("it has a required option; try it with `warmcell run --config FILE -- true`");
    return finding;
}

static size_t find_plugins(struct finding **findings)
{
    const struct strv no_folders = {0};
    autostrv struct strv names = {0};
    strv_add(&names, WARMCELL_DEFAULT_ALLOCATOR); /* first, and also when it is missing */
    plugin_list_names(&no_folders, &names);
    *findings = xcalloc(names.count, sizeof **findings);
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        struct error err;
        struct plugin *plugin = plugin_load(names.items[i], 0, &no_folders, &err);
        uint32_t kind = plugin ? plugin->descriptor.kind : WARMCELL_KIND_ALLOCATOR;
        if (kind != WARMCELL_KIND_ESTIMATOR)
            (*findings)[count++] = new_finding(names.items[i], kind, plugin);
        plugin_free(plugin);
    }
    return count;
}

static json_t *describe(const struct finding *at)
{
    if (at->kind == WARMCELL_KIND_POLICY)
        return json_pack("{so sb so}", "name", json_text(at->name), "works", !at->problem, "problem",
                         json_text(at->problem));
    return json_pack("{so sb so so so so so}", "name", json_text(at->name), "works", !at->problem,
                     "isolation", json_text(at->isolation), "runtime", json_text(at->runtime),
                     "unenforced_limits", json_texts(strv_items(&at->unenforced), at->unenforced.count),
                     "warning", json_text(at->warning), "problem", json_text(at->problem));
}

static void print_as_json(const struct finding *findings, size_t count, const char *running)
{
    json_t *allocators = json_array();
    json_t *policies = json_array();
    for (const struct finding *at = findings; at < findings + count; at++)
        json_array_append_new(at->kind == WARMCELL_KIND_POLICY ? policies : allocators, describe(at));
    print_json(json_pack("{sb si so so so}", "ok", !findings[0].problem, "uid", (int)geteuid(), "manager",
                         json_text(running), "allocators", allocators, "policies", policies));
}

static void print_finding(const struct finding *at)
{
    if (at->problem) {
        printf("%s: %s: %s\n", at->name, at->needs_config ? "not tried" : "does not work", at->problem);
    } else if (at->kind == WARMCELL_KIND_POLICY) {
        printf("%s: works; sandboxes can have a network with allow rules\n", at->name);
    } else {
        printf("%s: works (%s), with %s\n", at->name, at->isolation,
               at->runtime ? at->runtime : "its runtime");
        printf("  %s\n",
               at->warning ? at->warning : "the limits on memory, cpus, pids and disk are enforced");
    }
}

static void print_as_text(const struct finding *findings, size_t count, const char *running)
{
    const uint32_t kinds[] = {WARMCELL_KIND_ALLOCATOR, WARMCELL_KIND_POLICY};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        for (const struct finding *at = findings; at < findings + count; at++)
            if (at->kind == kinds[i])
                print_finding(at);
    printf("manager: %s\n", running ? running : "none is running; `warmcell run` starts its own");
}

static int doctor_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    bool json = false;
    const struct flag flags[] = {FLAG_JSON(&json), FLAG_MANAGER(&address), {0}};
    command_parse(self, argv, flags);
    log_configure(LEVEL_ERROR, false); /* the warnings are in the report */

    /* Every fork comes before the first use of gRPC. */
    autofree struct finding *findings = NULL;
    size_t count = find_plugins(&findings);
    for (size_t i = 0; i < count; i++)
        start_manager(&findings[i]);
    for (size_t i = 0; i < count; i++) {
        if (!findings[i].problem)
            try_command(&findings[i]);
        private_manager_stop(&findings[i].manager);
    }

    struct warmcell_error error;
    autofree char *running = control_locate(address, &error);
    if (json)
        print_as_json(findings, count, running);
    else
        print_as_text(findings, count, running || !control_is_named(address) ? running : error.message);

    int status = findings[0].problem ? EXIT_FAILURE : 0;
    for (struct finding *at = findings; at < findings + count; at++) {
        strv_clear(&at->unenforced);
        free(at->name);
        free(at->runtime);
        free(at->warning);
        free(at->problem);
        free(at->manager.address);
    }
    return status;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Find out what this machine can run, and how to fix the rest",
    .usage = "[--json]",
    .details = "It runs a command in a real sandbox of each allocator, and under each network policy. It "
               "exits with 1\nif the default allocator fails.",
    .example = "warmcell doctor",
    .main = doctor_main,
};
