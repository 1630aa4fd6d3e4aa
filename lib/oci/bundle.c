#include "lib/oci/bundle.h"

#include <string.h>

#include "lib/base/files.h"
#include "lib/base/path.h"

json_t *bundle_strings(const char *const *texts)
{
    json_auto_t *array = json_array();
    for (; *texts; texts++)
        if (json_array_append_new(array, json_string(*texts)) < 0)
            return NULL;
    return json_incref(array);
}

static json_t *bind_mount(const char *source, const char *target)
{
    return json_pack("{ss ss ss s[ssss]}", "destination", target, "type", "bind", "source", source, "options",
                     "rbind", "ro", "nosuid", "nodev");
}

static json_t *mounts(const struct layout *layout)
{
    json_auto_t *array = json_pack("[{ss ss ss}]", "destination", "/proc", "type", "proc", "source", "proc");
    for (size_t i = 0; i < layout->sources.count; i++)
        if (json_array_append_new(array, bind_mount(layout->sources.items[i], layout->targets.items[i])) < 0)
            return NULL;
    return json_incref(array);
}

static json_t *process(const struct layout *layout)
{
    json_auto_t *capabilities = bundle_strings(layout_capabilities);
    return json_pack("{s{sisi} so s[] ss sb s{sO sO sO}}", "user", "uid", 0, "gid", 0, "args",
                     bundle_strings(strv_items(&layout->argv)), "env", "cwd", "/", "noNewPrivileges", true,
                     "capabilities", "bounding", capabilities, "effective", capabilities, "permitted",
                     capabilities);
}

json_t *bundle_document(const struct layout *layout)
{
    json_t *namespaces = json_array();
    for (const char *const *type = (const char *const[]){"pid", "mount", "ipc", "uts", NULL}; *type; type++)
        json_array_append_new(namespaces, json_pack("{ss}", "type", *type));
    json_array_append_new(namespaces, json_pack("{ss ss*}", "type", "network", "path", layout->network));
    return json_pack("{ss ss s{ss sb} so so s{so}}", "ociVersion", "1.0.2", "hostname", LAYOUT_HOSTNAME,
                     "root", "path", "rootfs", "readonly", true, "process", process(layout), "mounts",
                     mounts(layout), "linux", "namespaces", namespaces);
}

char *bundle_text(const json_t *document, struct error *err)
{
    char *text = document ? json_dumps(document, JSON_COMPACT) : NULL;
    if (!text)
        error_fill(err, EILSEQ, "a path or a variable of the sandbox is not UTF-8");
    return text;
}

int bundle_write(const char *folder, const struct layout *layout, struct error *err)
{
    json_auto_t *config = bundle_document(layout);
    autofree char *text = bundle_text(config, err);
    if (!text)
        return error_result(err);

    autofree char *staging = xformat("%s/rootfs%s", folder, LAYOUT_STAGING);
    autofree char *path = path_join(folder, "config.json");
    return make_folders(staging, 0755, err) < 0 ? error_result(err)
                                                : replace_file(path, text, strlen(text), 0600, err);
}
