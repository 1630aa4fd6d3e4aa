#include "plugins/allocators/kata/image.h"

#include <jansson.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "lib/base/text.h"
#include "lib/base/units.h"

enum {
    DEEPEST_INDEX = 4
};

struct blob {
    char *bytes;
    size_t size;
};

static int take_chunk(void *context, const void *response, struct error *err)
{
    struct blob *blob = context;
    const ProtobufCBinaryData *data = &((const CTD(Chunk) *)response)->data;
    if (blob->size + data->len > 4 * MIB)
        return error_set(err, EFBIG, "one of its documents is over 4 MB");
    if (!data->len)
        return 0;
    blob->bytes = xrealloc(blob->bytes, blob->size + data->len, 1);
    memcpy(blob->bytes + blob->size, data->data, data->len);
    blob->size += data->len;
    return 0;
}

static json_t *read_document(struct rpc_client *client, const char *digest, struct error *err)
{
    struct blob blob = {0};
    const CTD(Name) request = containerd_name(digest ? digest : "");
    json_t *document = NULL;
    if (containerd_read(client, &CONTENT_READ, &request, take_chunk, &blob, err) == 0 &&
        !(document = json_loadb(blob.bytes, blob.size, 0, NULL)))
        error_fill(err, EINVAL, "%s is not JSON", request.name);
    free(blob.bytes);
    return document;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool runs_here(const json_t *platform)
{
    struct utsname system;
    uname(&system);
    const char *ours = strcmp(system.machine, "x86_64") == 0    ? "amd64"
                       : strcmp(system.machine, "aarch64") == 0 ? "arm64"
                                                                : system.machine;
    const char *os = text_at(platform, "os");
    const char *architecture = text_at(platform, "architecture");
    return !platform || (os && architecture && strcmp(os, "linux") == 0 && strcmp(architecture, ours) == 0);
}

/* From an index or a manifest to the config of this machine's image. */
static json_t *read_config(struct rpc_client *client, const char *digest, int depth, struct error *err)
{
    json_auto_t *document = read_document(client, digest, err);
    if (!document)
        return NULL;
    const json_t *manifests = json_object_get(document, "manifests");
    if (!manifests)
        return read_document(client, text_at(json_object_get(document, "config"), "digest"), err);
    for (size_t i = 0; i < json_array_size(manifests) && depth < DEEPEST_INDEX; i++) {
        const json_t *entry = json_array_get(manifests, i);
        if (runs_here(json_object_get(entry, "platform")))
            return read_config(client, text_at(entry, "digest"), depth + 1, err);
    }
    error_fill(err, ENOEXEC, "it has no variant for this machine");
    return NULL;
}

/* The OCI image specification's ChainID, by which containerd names an unpacked stack of layers. */
static char *chain_id(const json_t *layers)
{
    autofree char *chain = NULL;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *layer = json_string_value(json_array_get(layers, i));
        if (!layer)
            return NULL;
        if (!chain) {
            chain = xstrdup(layer);
            continue;
        }
        autofree char *both = xformat("%s %s", chain, layer);
        unsigned char sum[SHA256_DIGEST_LENGTH];
        char hex[2 * sizeof sum + 1];
        SHA256((const unsigned char *)both, strlen(both), sum);
        for (size_t at = 0; at < sizeof sum; at++)
            snprintf(hex + 2 * at, 3, "%02x", sum[at]);
        free(chain);
        chain = xformat("sha256:%s", hex);
    }
    return TAKE(chain);
}

/* What Docker and Kubernetes mean by a short name: "debian" is docker.io/library/debian:latest. */
static char *full_name(const char *name)
{
    const char *slash = strchr(name, '/');
    bool has_registry = slash && (name + strcspn(name, ".:") < slash || text_after(name, "localhost/"));
    const char *last = slash ? strrchr(name, '/') : name;
    return xformat("%s%s%s",
                   has_registry ? ""
                   : slash      ? "docker.io/"
                                : "docker.io/library/",
                   name, strpbrk(last, ":@") ? "" : ":latest");
}

static CTD(OneImage) * look_up(struct image *image, struct rpc_client *client, char *name, struct error *err)
{
    free(image->name);
    image->name = name;
    const CTD(Name) request = containerd_name(name);
    return containerd_ask(client, &IMAGE_GET, &request, err);
}

int image_find(struct image *image, struct rpc_client *client, const char *name, struct error *err)
{
    automessage CTD(OneImage) *found = look_up(image, client, xstrdup(name), err);
    if (!found && err->code == ENOENT)
        found = look_up(image, client, full_name(name), err);
    if (!found)
        return error_result(err);
    const CTD(Descriptor) *target = found->image ? found->image->target : NULL;
    json_auto_t *config = read_config(client, target ? target->digest : NULL, 0, err);
    if (!config)
        return error_result(err);

    const json_t *env = json_object_get(json_object_get(config, "config"), "Env");
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *pair = json_string_value(json_array_get(env, i));
        if (pair && text_is_pair(pair))
            strv_set_pair(&image->env, pair);
    }
    image->snapshot = chain_id(json_object_get(json_object_get(config, "rootfs"), "diff_ids"));
    return image->snapshot ? 0 : error_set(err, EINVAL, "it has no layers");
}

void image_clear(struct image *image)
{
    free(TAKE(image->name));
    free(TAKE(image->snapshot));
    strv_clear(&image->env);
}
