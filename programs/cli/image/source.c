#include "programs/cli/image/source.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

static const struct {
    const char *name;
    bool has_path;
} transports[] = {
    {TRANSPORT_REGISTRY, false},   {"docker-daemon:", false},        {TRANSPORT_OCI, true},
    {TRANSPORT_OCI_ARCHIVE, true}, {TRANSPORT_DOCKER_ARCHIVE, true}, {"dir:", true},
};

static bool has_file(const char *folder, const char *name)
{
    autofree char *path = path_join(folder, name);
    return access(path, F_OK) == 0 || errno == EACCES;
}

/* PATH or PATH:REFERENCE, and both may have colons. A folder that is no layout does not count as the start,
 * so that "debian:12" means the same beside a folder "debian". */
static bool find_path(struct source *source, const char *text)
{
    for (const char *end = text + strlen(text); end; end = memrchr(text, ':', (size_t)(end - text))) {
        autofree char *path = xstrndup(text, (size_t)(end - text));
        struct stat info;
        if (stat(path, &info) < 0 || (*end && S_ISDIR(info.st_mode) && !has_file(path, "index.json")))
            continue;
        source->path = path_absolute(path);
        source->reference = *end && end[1] ? xstrdup(end + 1) : NULL;
        return true;
    }
    return false;
}

static bool looks_like_path(const char *text)
{
    return strchr("/.~", text[0]) || fnmatch("*.@(tar|tgz|tar.*|oci)?(:*)", text, FNM_EXTMATCH) == 0;
}

/* Of several images, "latest" is meant, as in a registry. */
static int choose_tag(struct source *source, struct error *err)
{
    autofree char *path = path_join(source->path, "index.json");
    json_error_t problem;
    json_auto_t *index = json_load_file(path, 0, &problem);
    if (!index)
        return error_set(err, EINVAL, "%s is not an OCI layout: %s", source->path, problem.text);

    const json_t *manifests = json_object_get(index, "manifests");
    autostrv struct strv tags = {0};
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const json_t *notes = json_object_get(json_array_get(manifests, i), "annotations");
        const char *tag = json_string_value(json_object_get(notes, "org.opencontainers.image.ref.name"));
        if (tag)
            strv_add(&tags, tag);
    }
    if (!source->reference && json_array_size(manifests) > 1 && strv_contains(&tags, "latest"))
        source->reference = xstrdup("latest");
    if (source->reference ? strv_contains(&tags, source->reference) : json_array_size(manifests) == 1)
        return 0;
    autofree char *all = tags.count ? text_join(strv_items(&tags)) : xstrdup("none");
    if (source->reference)
        return error_set(err, EINVAL, "%s has no tag \"%s\"; its tags are: %s", source->path,
                         source->reference, all);
    return error_set(err, EINVAL, "%s holds %zu images, so name one as PATH:TAG; its tags are: %s",
                     source->path, json_array_size(manifests), all);
}

static int check_path(struct source *source, struct error *err)
{
    struct stat info;
    if (stat(source->path, &info) < 0 || access(source->path, R_OK) < 0)
        return error_set(err, EINVAL, "cannot read %s: %s", source->path, strerror(errno));
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return error_set(err, EINVAL, "%s is neither a file nor a folder; save the image to a file",
                         source->path);
    if (!source->transport && S_ISDIR(info.st_mode)) {
        if (!has_file(source->path, "index.json"))
            return error_set(err, EINVAL,
                             "%s is not an OCI layout, as it has no index.json; an unpacked image goes into "
                             "sandbox.rootfs, and one in a registry can be named as " TRANSPORT_REGISTRY
                             "NAME",
                             source->path);
        source->transport = TRANSPORT_OCI;
    }
    return source->transport && strcmp(source->transport, TRANSPORT_OCI) == 0 ? choose_tag(source, err) : 0;
}

int source_parse(struct source *source, const char *text, struct error *err)
{
    bool needs_path = looks_like_path(text);
    for (size_t i = 0; i < ARRAY_SIZE(transports) && !source->transport; i++)
        if (text_after(text, transports[i].name)) {
            source->transport = transports[i].name;
            text += strlen(source->transport);
            needs_path = transports[i].has_path;
        }
    if (!text[0])
        return error_set(err, EINVAL, "the source names no image");
    if ((needs_path || !source->transport) && find_path(source, text))
        return check_path(source, err);
    if (needs_path)
        return error_set(err, EINVAL, "cannot find an archive or an OCI layout at %s: %s", text,
                         strerror(access(text, F_OK) < 0 ? errno : ENOENT));
    if (strstr(text, "://"))
        return error_set(err, EINVAL, "%s is a URL; name an image in a registry as HOST[:PORT]/NAME[:TAG]",
                         text);
    if (text_after(text, "containers-storage:"))
        return error_set(err, EINVAL,
                         "warmcell does not open Podman's store; use `podman save`, and add that file");

    source->is_guess = !source->transport;
    if (source->is_guess)
        source->transport = TRANSPORT_REGISTRY;
    source->reference = xstrdup(text);
    return 0;
}

void source_clear(struct source *source)
{
    free(source->path);
    free(source->reference);
}

bool source_is_on_loopback(const struct source *source)
{
    if (source->path || strcmp(source->transport, TRANSPORT_REGISTRY) != 0 || !strchr(source->reference, '/'))
        return false;
    autofree char *host = xstrndup(source->reference, strcspn(source->reference, ":/"));
    struct in_addr address;
    return strcmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

char *source_format(const struct source *source, const char *transport, const char *path)
{
    if (!source->path)
        return xformat("%s%s", transport, source->reference);
    return xformat("%s%s%s%s", transport, path, source->reference ? ":" : "",
                   source->reference ? source->reference : "");
}
