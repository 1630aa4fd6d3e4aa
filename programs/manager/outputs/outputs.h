/* What the manager tells the world beside its answers: the recording, the audit log, the metrics and the log.
 */
#pragma once

#include <jansson.h>

#include "core/config/config.h"

struct lease;
struct manager;

/* Each is NULL when the config does not ask for it. */
struct outputs {
    struct recorder *recorder;
    struct audit *audit;
    struct http *http;
};

/* outputs.c */
/* Opens into `next`, which is zeroed, those that the manager does not have yet. Close it after a failure. */
int outputs_prepare(struct outputs *next, struct manager *manager, const struct config *config,
                    struct error *err);
/* Once that config is the manager's. */
void outputs_commit(struct outputs *next, struct manager *manager);
void outputs_close(struct outputs *outputs);
void outputs_set_log_format(const struct config *config);

/* audit.c */
struct audit *audit_open(const char *path, struct error *err);
void audit_close(struct audit *audit);
/* The line is written when these return. They take `fields`, which may be NULL. */
void audit(struct manager *manager, const char *event, json_t *fields);
void audit_lease(const struct lease *lease, const char *event, json_t *fields);
void audit_claim(const struct lease *lease, const struct pool_config *made_by);
/* JSON from any bytes. */
json_t *audit_text(const char *text);
json_t *audit_texts(const struct strv *texts);
/* Events that this process could not write. */
uint64_t audit_failures(void);

/* http.c */
struct http *http_open(struct manager *manager, const struct tcp_address *address, struct error *err);
void http_close(struct http *http);

/* metrics.c: in Prometheus's text format. */
NEVER_NULL char *metrics_format(const struct manager *manager);
