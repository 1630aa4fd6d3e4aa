/* Handles: all that it takes to use a sandbox, as JSON. docs/cli.md describes the format. */
#include <jansson.h>
#include <unistd.h>

#include "sdk/c/internal.h"

enum {
    HANDLE_VERSION = 1
};

char *warmcell_sandbox_handle(const warmcell_sandbox *sandbox)
{
    const struct grant *grant = &sandbox->grant;
    json_auto_t *handle =
        json_pack("{si ss ss ss ss ss ss ss ss sI}", "version", HANDLE_VERSION, "id", grant->id, "manager",
                  sandbox->manager->address, "endpoint", grant->endpoint, "isolation", grant->isolation,
                  "sandbox_certificate", grant->sandbox_certificate, "client_certificate",
                  grant->identity.certificate, "private_key", grant->identity.private_key, "lease_token",
                  grant->lease_token, "ttl_us", (json_int_t)grant->ttl);
    if (grant->disk)
        json_object_set_new(handle, "disk_bytes", json_integer(grant->disk));
    const char *tls_dir = sandbox->manager->tls_dir;
    if (tls_dir && json_object_set_new(handle, "tls_dir", json_string(tls_dir)) < 0)
        return NULL;
    return handle ? json_dumps(handle, JSON_COMPACT) : NULL;
}

int warmcell_connect(const char *text, uint32_t flags, warmcell_sandbox **sandbox,
                     struct warmcell_error *error)
{
    *sandbox = NULL;
    json_auto_t *handle = json_loads(text, 0, NULL); /* its error would quote the secret */
    json_int_t version = json_integer_value(json_object_get(handle, "version"));
    if (version > HANDLE_VERSION)
        return client_fail(error, WARMCELL_ERROR_INVALID, "the handle has format %lld, from a later warmcell",
                           version);
    if (version != HANDLE_VERSION)
        return client_fail(error, WARMCELL_ERROR_INVALID, "this is not a warmcell handle, or it is damaged");

    __attribute__((cleanup(grant_clear))) struct grant grant = {
        .ttl = json_integer_value(json_object_get(handle, "ttl_us")),
        .disk = json_integer_value(json_object_get(handle, "disk_bytes"))};
    autofree char *address = NULL;
    const struct {
        const char *name;
        char **value;
    } fields[] = {
        {"id", &grant.id},
        {"manager", &address},
        {"endpoint", &grant.endpoint},
        {"isolation", &grant.isolation},
        {"sandbox_certificate", &grant.sandbox_certificate},
        {"client_certificate", &grant.identity.certificate},
        {"private_key", &grant.identity.private_key},
        {"lease_token", &grant.lease_token},
    };
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        const char *value = json_string_value(json_object_get(handle, fields[i].name));
        if (!value)
            return client_fail(error, WARMCELL_ERROR_INVALID, "the handle is damaged: it has no %s",
                               fields[i].name);
        *fields[i].value = xstrdup(value);
    }
    if (grant.ttl <= 0)
        return client_fail(error, WARMCELL_ERROR_INVALID, "the handle is damaged: it has no ttl_us");

    /* On another machine the folder may be elsewhere. */
    const char *tls_dir = json_string_value(json_object_get(handle, "tls_dir"));
    warmcell_manager *manager = manager_new(address, tls_dir && access(tls_dir, X_OK) == 0 ? tls_dir : NULL);
    int code = sandbox_open(&grant, manager, flags, false, sandbox, error);
    warmcell_manager_close(manager);
    return code;
}
