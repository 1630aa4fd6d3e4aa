#include <ctype.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/places.h"
#include "lib/base/text.h"
#include "programs/plugin-check/trial.h"
#include "programs/sim/candidate.h"
#include "programs/sim/child.h"

#define TIMEOUT (10 * SECOND)
#define LOOK_EVERY (200 * MILLISECOND)

struct request {
    struct trial trial;
    const char *name;
    const struct strv *folders;
    const struct strv *settings;
};

void trial_rule(struct trial *trial, const char *rule)
{
    struct findings *findings = trial->findings;
    size_t index = 0;
    while (index < findings->count && strcmp(findings->items[index].rule, rule) != 0)
        index++;
    if (index == findings->count)
        snprintf(findings->items[findings->count++].rule, sizeof findings->items->rule, "%s", rule);
    findings->current = index;
}

void trial_doing(struct trial *trial, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trial->findings->activity, sizeof trial->findings->activity, format, arguments);
    va_end(arguments);
    trial->findings->steps++;
}

void trial_judge(struct trial *trial, enum verdict verdict, const char *format, ...)
{
    struct finding *finding = &trial->findings->items[trial->findings->current];
    if (finding->verdict == VERDICT_BREACHED)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->detail, sizeof finding->detail, format, arguments);
    va_end(arguments);
    text_make_printable(finding->detail);
    finding->verdict = verdict;
}

static bool is_setting_name(const char *name)
{
    size_t length = 0;
    while (isalpha((unsigned char)name[length]) ||
           (length && name[length] && strchr("0123456789_-", name[length])))
        length++;
    return length && !name[length];
}

static bool check_schema(struct trial *trial, const struct warmcell_option *schema)
{
    trial_rule(trial, "its options can be set in a config");
    for (const struct warmcell_option *option = schema; option->name; option++) {
        if (!is_setting_name(option->name))
            return trial_breach(trial, "option \"%s\": a name is a letter, then letters, digits, '_' or '-'",
                                option->name);
        if (!(option->minimum <= option->maximum))
            return trial_breach(trial,
                                "option \"%s\": its minimum is above its maximum; give both, or neither",
                                option->name);
        for (const struct warmcell_option *other = schema; other < option; other++)
            if (strcmp(other->name, option->name) == 0)
                return trial_breach(trial, "two options are named \"%s\"", option->name);
    }
    return true;
}

static void check_behaviour(struct request *request, const struct plugin *plugin)
{
    static void (*const checks[])(struct trial *) = {[WARMCELL_KIND_ALLOCATOR] = check_allocator,
                                                     [WARMCELL_KIND_ESTIMATOR] = check_estimator,
                                                     [WARMCELL_KIND_POLICY] = check_policy};
    struct trial *trial = &request->trial;
    struct findings *findings = trial->findings;
    struct candidates candidates = {0};
    autostrv struct strv names = {0};
    strv_add(&names, plugin->path);
    const struct candidate_request wanted = {.kind = plugin->descriptor.kind,
                                             .names = &names,
                                             .settings = request->settings,
                                             .folders = request->folders};
    if (candidates_load(&candidates, &wanted, &findings->err) == 0) {
        trial->choice = &candidates.items->choice;
        checks[wanted.kind](trial);
    } else if (findings->err.code == ENODATA) {
        trial_rule(trial, "its calls behave as the header says");
        trial_judge(trial, VERDICT_NOT_CHECKED, "%s", findings->err.text);
    } else {
        findings->misused = true;
    }
    candidates_clear(&candidates);
}

static void examine(void *argument)
{
    struct request *request = argument;
    struct trial *trial = &request->trial;
    struct error err;
    trial_rule(trial, "it loads, and its descriptor is whole");
    trial_doing(trial, "while it was loaded, or its descriptor was read");
    struct plugin *plugin = plugin_load(request->name, 0, request->folders, &err);
    if (plugin) {
        snprintf(trial->findings->kind, sizeof trial->findings->kind, "%s",
                 plugin_kind_name(plugin->descriptor.kind));
        if (check_schema(trial, plugin->schema))
            check_behaviour(request, plugin);
    } else if (err.code == ENOENT) {
        trial->findings->misused = true;
        trial->findings->err = err;
    } else {
        trial_judge(trial, VERDICT_BREACHED, "%s", err.text);
    }
    trial_doing(trial, "while it was unloaded");
    plugin_free(plugin);
    trial->findings->finished = true;
}

/* False when it has taken no step for too long. */
static bool await(const struct child *child, const struct findings *findings)
{
    uint64_t steps = 0;
    for (int64_t stuck = 0; stuck < findings->timeout; steps = findings->steps) {
        if (poll(&(struct pollfd){.fd = child->fd, .events = POLLIN}, 1, LOOK_EVERY / MILLISECOND) > 0)
            return true;
        stuck = steps == findings->steps ? stuck + LOOK_EVERY : 0;
    }
    return false;
}

static void explain_end(struct trial *trial, struct child *child)
{
    struct findings *findings = trial->findings;
    bool ended = await(child, findings);
    autofree char *ending = ended ? child_finish(child) : NULL;
    child_kill(child);
    if (findings->finished && !ending)
        return;
    trial_rule(trial, "it neither crashes nor hangs");
    if (ended)
        trial_judge(trial, VERDICT_BREACHED, "it %s %s; that would end the manager",
                    ending ? ending : "exited", findings->activity);
    else
        trial_judge(trial, VERDICT_BREACHED, "it hung for %s %s", format_duration(findings->timeout).text,
                    findings->activity);
    trial_rule(trial, "the rest of the contract");
    trial_judge(trial, VERDICT_NOT_CHECKED, "the check ended there");
}

struct findings *check_plugin(const char *name, const struct strv *folders, const struct strv *settings,
                              struct error *err)
{
    autofree char *scratch = place_scratch_folder();
    autofree char *folder = xformat("%s/warmcell-check-XXXXXX", scratch);
    if (!mkdtemp(folder) || chmod(folder, 0711) < 0) {
        error_fill_errno(err, "cannot make a folder in %s", scratch);
        return NULL;
    }
    struct findings *findings = shared_new(sizeof *findings);
    struct request request = {{.findings = findings, .folder = folder}, name, folders, settings};
    struct child child;
    findings->timeout = TIMEOUT;
    bool started = child_start(&child, examine, &request, err) == 0;
    if (started)
        explain_end(&request.trial, &child);

    struct error ignored;
    if (remove_tree(folder, &ignored) < 0)
        log_warning("%s", ignored.text);
    if (findings->misused)
        error_fill(err, EINVAL, "%s", findings->err.text);
    if (started && !findings->misused)
        return findings;
    findings_free(findings);
    return NULL;
}

void findings_free(struct findings *findings)
{
    shared_free(findings, sizeof *findings);
}

size_t findings_count(const struct findings *findings, enum verdict verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < findings->count; i++)
        count += findings->items[i].verdict == verdict;
    return count;
}
