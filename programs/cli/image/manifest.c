#include "programs/cli/image/manifest.h"

#include <jansson.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/image/store.h"

#if defined(__x86_64__)
#define OWN_PLATFORM "linux/amd64"
#elif defined(__aarch64__)
#define OWN_PLATFORM "linux/arm64"
#else
#define OWN_PLATFORM "linux/"
#endif

/* The variables travel in the guest's argv. */
enum {
    MOST_VARIABLES = 1000,
    LONGEST_VARIABLE = 100 << 10,
};

static json_t *load(const char *path, const char *what, struct error *err)
{
    size_t size = 0;
    autofree char *text = read_file(path, 16 * MIB, &size);
    json_error_t problem;
    json_t *document = text ? json_loadb(text, size, 0, &problem) : NULL;
    if (!document)
        error_fill(err, EINVAL, "cannot read its %s: %s", what, text ? problem.text : strerror(errno));
    return document;
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static json_t *load_blob(const char *layout, const json_t *descriptor, const char *what, struct error *err)
{
    const char *hex = text_after(text_at(descriptor, "digest"), "sha256:");
    if (!hex || hex[strspn(hex, "0123456789abcdef")]) {
        error_fill(err, EINVAL, "its %s has no SHA-256 digest", what);
        return NULL;
    }
    autofree char *path = xformat("%s/blobs/sha256/%s", layout, hex);
    return load(path, what, err);
}

static int read_env(struct manifest *manifest, const json_t *pairs, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const char *pair = json_string_value(json_array_get(pairs, i));
        if (!pair || !text_is_pair(pair))
            continue;
        total += strlen(pair) + 1;
        if (i >= MOST_VARIABLES || strlen(pair) >= LONGEST_VARIABLE || total > IMAGE_ENV_LIMIT)
            return error_set(err, EINVAL,
                             "an image's ENV is limited to %d variables, %d KiB each and %d KiB in all",
                             MOST_VARIABLES, LONGEST_VARIABLE >> 10, IMAGE_ENV_LIMIT >> 10);
        strv_set_pair(&manifest->env, pair);
    }
    return 0;
}

int manifest_read(struct manifest *manifest, const char *layout, struct error *err)
{
    autofree char *path = path_join(layout, "index.json");
    json_auto_t *index = load(path, "index", err);
    const json_t *entry = json_array_get(json_object_get(index, "manifests"), 0);
    json_auto_t *parts = index ? load_blob(layout, entry, "manifest", err) : NULL;
    json_auto_t *config = parts ? load_blob(layout, json_object_get(parts, "config"), "config", err) : NULL;
    if (!config)
        return error_result(err);
    size_t layers = json_array_size(json_object_get(parts, "layers"));
    if (!layers)
        return error_set(err, EINVAL, "it has no layers");
    if (layers != json_array_size(json_object_get(json_object_get(config, "rootfs"), "diff_ids")))
        return error_set(err, EINVAL, "its manifest and its config do not list the same layers");

    manifest->digest = xstrdup(text_at(entry, "digest"));
    manifest->platform = xformat("%.32s/%.32s", text_at(config, "os"), text_at(config, "architecture"));
    return read_env(manifest, json_object_get(json_object_get(config, "config"), "Env"), err);
}

void manifest_clear(struct manifest *manifest)
{
    free(manifest->digest);
    free(manifest->platform);
    strv_clear(&manifest->env);
}

bool manifest_is_foreign(const struct manifest *manifest)
{
    return strcmp(manifest->platform, "/") != 0 && !text_after(manifest->platform, OWN_PLATFORM);
}
