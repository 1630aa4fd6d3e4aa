#include "lib/base/text.h"
#include "lib/kube/names.h"
#include "plugins/allocators/kubernetes/manifest.h"

static int add_pairs(json_t *object, const struct warmcell_host *host, const char *option, struct error *err)
{
    for (const char *const *pair = host->option_strings(host, option); *pair; pair++)
        if (json_set_pair(object, *pair, err) < 0)
            return error_wrap(err, "%s", option);
    return 0;
}

/* KEY[=VALUE][:EFFECT], as `kubectl taint` writes a taint. */
static int add_toleration(json_t *list, const char *text, struct error *err)
{
    autofree char *key = xstrdup(text);
    char *effect = key;
    char *value = strsep(&effect, ":");
    strsep(&value, "=");
    bool is_known = !effect || strcmp(effect, "NoSchedule") == 0 || strcmp(effect, "PreferNoSchedule") == 0 ||
                    strcmp(effect, "NoExecute") == 0;
    if (!key[0] || !is_known ||
        json_array_append_new(list, json_pack("{ss ss ss* ss*}", "key", key, "operator",
                                              value ? "Equal" : "Exists", "value", value, "effect", effect)) <
            0)
        return error_set(err, EINVAL,
                         "tolerations: \"%s\" is not KEY[=VALUE][:EFFECT], where the effect is NoSchedule, "
                         "PreferNoSchedule or NoExecute",
                         text);
    return 0;
}

static int add_names(json_t *spec, const struct warmcell_host *host, struct error *err)
{
    static const char *const fields[][2] = {{"runtime_class", "runtimeClassName"},
                                            {"priority_class", "priorityClassName"},
                                            {"service_account", "serviceAccountName"}};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        const char *name = host->option_string(host, fields[i][0]);
        if (text_is_empty(name))
            continue;
        if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
            return error_set(err, EINVAL, "%s: no object can be named \"%s\"", fields[i][0], name);
        json_object_set_new(spec, fields[i][1], json_string(name));
    }
    return 0;
}

int manifest_place(json_t *pod, const struct warmcell_host *host, struct error *err)
{
    json_t *spec = DIG(pod, "spec");
    json_object_update_new(spec,
                           json_pack("{s{} s[] s[]}", "nodeSelector", "tolerations", "imagePullSecrets"));
    if (add_pairs(DIG(pod, "metadata", "labels"), host, "labels", err) < 0 ||
        add_pairs(DIG(pod, "metadata", "annotations"), host, "annotations", err) < 0 ||
        add_pairs(DIG(spec, "nodeSelector"), host, "node_selector", err) < 0 ||
        add_names(spec, host, err) < 0)
        return error_result(err);
    for (const char *const *text = host->option_strings(host, "tolerations"); *text; text++)
        if (add_toleration(DIG(spec, "tolerations"), *text, err) < 0)
            return error_result(err);
    for (const char *const *name = host->option_strings(host, "image_pull_secrets"); *name; name++)
        json_array_append_new(DIG(spec, "imagePullSecrets"), json_pack("{ss}", "name", *name));
    json_object_set_new(DIG(pod, "metadata", "labels"), LABEL_OWNER, json_string(host->owner));
    return 0;
}

/* The scheduler puts the first of a trial anywhere, since its term selects itself. */
void manifest_place_canary(json_t *pod)
{
    json_object_set_new(DIG(pod, "spec"), "affinity",
                        json_pack("{s{s[{ss s{s{sO}}}]}}", "podAffinity",
                                  "requiredDuringSchedulingIgnoredDuringExecution", "topologyKey",
                                  "kubernetes.io/hostname", "labelSelector", "matchLabels", LABEL_TRIAL,
                                  DIG(pod, "metadata", "labels", LABEL_TRIAL)));
}
