#include "lib/base/log.h"
#include "programs/manager/internal.h"

static bool is_kept(const void *output, const char *before, const char *after)
{
    return output && strcmp(before, after) == 0;
}

int outputs_prepare(struct outputs *next, struct manager *manager, const struct config *config,
                    struct error *err)
{
    const struct outputs *now = &manager->outputs;
    const struct config *running = manager->config;
    if (config->record && !is_kept(now->recorder, running->record, config->record) &&
        !(next->recorder = recorder_open(config->record, err)))
        return error_wrap(err, "record");
    if (config->audit && !(next->audit = audit_open(config->audit, err)))
        return error_wrap(err, "audit");
    if (config->metrics.text && !is_kept(now->http, running->metrics.text, config->metrics.text) &&
        !(next->http = http_open(manager, &config->metrics, err)))
        return error_wrap(err, "metrics");
    return 0;
}

void outputs_commit(struct outputs *next, struct manager *manager)
{
    struct outputs before = manager->outputs;
    const struct config *config = manager->config;
    if (config->record && !next->recorder)
        next->recorder = TAKE(before.recorder);
    if (config->metrics.text && !next->http)
        next->http = TAKE(before.http);
    manager->outputs = *next;
    outputs_close(&before);
    if (!manager->options->is_private)
        outputs_set_log_format(config);
}

void outputs_close(struct outputs *outputs)
{
    recorder_close(TAKE(outputs->recorder));
    audit_close(TAKE(outputs->audit));
    http_close(TAKE(outputs->http));
}

static char *format_as_json(const char *time, const char *level, const char *message)
{
    json_auto_t *entry = json_pack("{ss ss ss}", "time", time, "level", level, "message", message);
    autofree char *text = json_dumps(entry, JSON_COMPACT);
    return xformat("%s\n", text ? text : "{}");
}

void outputs_set_log_format(const struct config *config)
{
    log_set_formatter(config->logs_json ? format_as_json : NULL);
}
