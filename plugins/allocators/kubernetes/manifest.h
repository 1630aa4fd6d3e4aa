/* The objects that make a sandbox: its pod, and the secret that the pod mounts. */
#pragma once

#include <warmcell/allocator.h>

#include "lib/kube/document.h"

/* All that the pods of a pool share, from its options and settings. */
json_t *manifest_template(const struct warmcell_host *host, const struct warmcell_sandbox_settings *settings,
                          uint32_t isolation, struct error *err);
/* Whether its file roots are one volume, and so share one limit. */
bool manifest_shares_disk(const struct warmcell_host *host, uint32_t isolation);

/* NULL when the network's labels are not usable. */
json_t *manifest_pod(const json_t *template, const struct warmcell_sandbox_spec *spec, struct error *err);
NEVER_NULL json_t *manifest_secret(const json_t *pod, const char *secret);

/* The annotations that tell autoscalers whether they may evict a pod. */
NEVER_NULL json_t *manifest_eviction(bool allowed);

/* placement.c: adds what the options say about where the pod runs, and with what labels. */
int manifest_place(json_t *pod, const struct warmcell_host *host, struct error *err);
/* Binds a pod with LABEL_TRIAL to the node of the others of its trial. */
void manifest_place_canary(json_t *pod);
