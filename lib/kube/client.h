/* A client of the Kubernetes API, on the host's loop. */
#pragma once

#include "lib/kube/exchange.h"

/* A misspelt field would be dropped in silence without this. */
#define STRICTLY "?fieldManager=warmcell&fieldValidation=Strict"

struct kube;
struct kube_call;

/* Reads the ACCESS_OPTIONS. It sends nothing. */
struct kube *kube_open(const struct warmcell_host *host, struct error *err);
/* Drops the calls that are left, and does not touch their slots. Accepts NULL. */
void kube_close(struct kube *kube);
const struct access *kube_access(const struct kube *kube);

/* Copies the request, and returns before any callback. `*slot`, unless `slot` is NULL, holds the call until
 * just before done(); a call that is there already is cancelled. */
void kube_send(struct kube *kube, struct kube_call **slot, const struct kube_request *request);
/* No callback follows. The slot may be empty. */
void kube_cancel(struct kube_call **slot);

/* Blocks for one short attempt, for when the loop has stopped. The caller owns the reply's body. */
void kube_send_now(struct kube *kube, const char *method, const char *path, struct kube_reply *reply);

/* How long to wait after so many failures in a row. */
int64_t kube_backoff(const struct warmcell_host *host, unsigned failures);
