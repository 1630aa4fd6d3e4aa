/* Reading the documents of the API, and of a kubeconfig. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/base/error.h"

/* What lies down a path of keys, or NULL. `value` may be NULL. */
json_t *json_down(const json_t *value, const char *const *keys);
#define DIG(value, ...) json_down(value, (const char *const[]){__VA_ARGS__, NULL})

/* The string there, or "". */
NEVER_NULL const char *json_string_or_empty(const json_t *value);
#define DIG_TEXT(value, ...) json_string_or_empty(DIG(value, __VA_ARGS__))

/* A YAML file's first document. Every scalar but null becomes a string. */
json_t *yaml_read(const char *path, struct error *err);

/* Adds KEY=VALUE to an object. */
int json_set_pair(json_t *object, const char *pair, struct error *err);

/* Whether a namespace or a service can have this name. */
bool is_dns_label(const char *text);

/* The ownerReferences of an object that the cluster deletes with `owner`, which is of the core API. */
json_t *owned_by(const char *kind, const json_t *owner);
