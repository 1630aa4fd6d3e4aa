/* programs/guest/boot/container.h says what the three containers do. The pod passes the `baseline` Pod
 * Security level, unless the pool has mounts. */
#include "plugins/allocators/kubernetes/manifest.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/kube/names.h"

#define PRIVATE "/.warmcell/guest" /* only user 0 can enter it */
#define GUEST PRIVATE "/warmcell-guest"
#define STAGE "/.warmcell/stage"
#define GUEST_MEMORY (32 * MIB)

struct draft {
    const struct warmcell_host *host;
    const struct warmcell_sandbox_settings *settings;
    json_t *volumes;
    json_t *staged, *placed; /* the mounts of the second container, and of the third */
    struct strv prepare, serve;
};

/* Kubernetes would expand $(NAME). */
static json_t *literal(const char *word)
{
    autofree char *doubled = xmalloc(2 * strlen(word) + 1);
    size_t length = 0;
    for (; *word; word++) {
        doubled[length++] = *word;
        if (*word == '$')
            doubled[length++] = '$';
    }
    return json_stringn(doubled, length);
}

static json_t *command_of(const char *const *words)
{
    json_auto_t *command = json_array();
    for (; *words; words++)
        if (json_array_append_new(command, literal(*words)) < 0)
            return NULL;
    return json_incref(command);
}

static json_t *mount_of(const char *volume, const char *part, const char *path)
{
    return json_pack("{ss ss* ss}", "name", volume, "subPath", part, "mountPath", path);
}

static void add_volume(struct draft *draft, const char *name, const char *kind, json_t *source)
{
    json_array_append_new(draft->volumes, json_pack("{ss so}", "name", name, kind, source));
}

static void add_disk(struct draft *draft, const char *name)
{
    add_volume(draft, name, "emptyDir",
               json_pack("{ss so}", "medium", "Memory", "sizeLimit",
                         json_sprintf("%" PRIu64, draft->settings->disk)));
}

static bool is_inside_another(const char *root, const char *const *roots)
{
    for (; *roots; roots++)
        if (strcmp(root, *roots) != 0 && path_is_within(root, *roots))
            return true;
    return false;
}

bool manifest_shares_disk(const struct warmcell_host *host, uint32_t isolation)
{
    const char *choice = host->option_string(host, "volumes");
    return choice ? strcmp(choice, "one") == 0 : isolation != WARMCELL_ISOLATION_VM;
}

static void add_file_roots(struct draft *draft, bool shared)
{
    autostrv struct strv roots = {0};
    strv_extend(&roots, draft->settings->file_roots);
    strv_add(&roots, "/dev/shm");
    if (shared)
        add_disk(draft, "disk");
    for (size_t i = 0; i < roots.count; i++) {
        if (is_inside_another(roots.items[i], strv_items(&roots)))
            continue;
        autofree char *name = xformat("root-%zu", i);
        autofree char *stage = path_join(STAGE, name);
        if (!shared)
            add_disk(draft, name);
        const char *volume = shared ? "disk" : name;
        const char *part = shared ? name : NULL;
        json_array_append_new(draft->staged, mount_of(volume, part, stage));
        json_array_append_new(draft->placed, mount_of(volume, part, roots.items[i]));
        STRV_ADD(&draft->prepare, "--bind", stage, roots.items[i]);
    }
}

static void add_volumes(struct draft *draft, bool shared)
{
    add_volume(draft, "secret", "secret", json_pack("{si}", "defaultMode", 0400));
    add_volume(draft, "guest", "emptyDir", json_object());
    add_volume(draft, "etc", "emptyDir", json_pack("{ss}", "sizeLimit", "256Mi"));
    json_array_append_new(draft->staged, mount_of("guest", NULL, PRIVATE));
    json_array_append_new(draft->staged, mount_of("etc", NULL, STAGE "/etc"));
    json_array_append_new(draft->placed, mount_of("guest", NULL, PRIVATE));
    json_array_append_new(draft->placed, mount_of("secret", NULL, PRIVATE "/secret"));
    json_array_append_new(draft->placed, mount_of("etc", NULL, "/etc"));
    add_file_roots(draft, shared);
    for (size_t i = 0; draft->settings->mount_sources[i]; i++) {
        autofree char *name = xformat("mount-%zu", i);
        autofree char *parent = path_parent(draft->settings->mount_targets[i]);
        STRV_ADD(&draft->prepare, "--file-root", parent); /* inside one, that is the command user's too */
        add_volume(draft, name, "hostPath",
                   json_pack("{ss ss}", "path", draft->settings->mount_sources[i], "type", "Directory"));
        json_array_append_new(draft->placed, json_pack("{ss ss sb}", "name", name, "mountPath",
                                                       draft->settings->mount_targets[i], "readOnly", true));
    }
}

static json_t *amounts(double cpus, int64_t memory)
{
    return json_pack("{so so}", "cpu", json_sprintf("%.0fm", MAX(cpus * 1000, 1)), "memory",
                     json_sprintf("%" PRId64, memory));
}

/* Files live in memory, so the limit has room for them. */
static json_t *resources_of(const struct draft *draft)
{
    const struct warmcell_host *host = draft->host;
    const struct warmcell_sandbox_settings *settings = draft->settings;
    int64_t limit = (int64_t)(settings->memory + settings->disk) + GUEST_MEMORY;
    int64_t request = host->option_integer(host, "memory_request");
    double cpus = host->option_number(host, "cpu_request");
    return json_pack(
        "{so so}", "limits", amounts(settings->cpus, limit), "requests",
        amounts(MIN(cpus, settings->cpus), request ? MIN(request, limit) : (int64_t)settings->memory));
}

/* The kubelet lets every user write the file for a last message, so that goes where commands cannot. */
static json_t *container_of(const struct draft *draft, const char *name, const char *image, json_t *command,
                            json_t *mounts, json_t *capabilities)
{
    json_t *security =
        json_pack("{si si sb sb s{s[s] so}}", "runAsUser", 0, "runAsGroup", 0, "allowPrivilegeEscalation",
                  false, "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL", "add", capabilities);
    return json_pack("{ss ss ss* so ss so so so so ss}", "name", name, "image", image, "imagePullPolicy",
                     draft->host->option_string(draft->host, "image_pull_policy"), "command", command,
                     "workingDir", "/", "volumeMounts", mounts, "resources", resources_of(draft),
                     "securityContext", security, "terminationMessagePath",
                     json_sprintf(PRIVATE "/%s.end", name), "terminationMessagePolicy",
                     "FallbackToLogsOnError");
}

static json_t *spec_of(const struct draft *draft)
{
    const struct warmcell_host *host = draft->host;
    const char *const install[] = {host->option_string(host, "guest_path"), "--install", GUEST, NULL};
    const char *image = draft->settings->image;
    json_t *first =
        container_of(draft, "install", host->option_string(host, "guest_image"), command_of(install),
                     json_pack("[o]", mount_of("guest", NULL, PRIVATE)), json_array());
    json_t *second =
        container_of(draft, "prepare", image, command_of(strv_items(&draft->prepare)),
                     json_incref(draft->staged), json_pack("[sss]", "CHOWN", "DAC_OVERRIDE", "FOWNER"));
    json_t *third = container_of(draft, "sandbox", image, command_of(strv_items(&draft->serve)),
                                 json_incref(draft->placed),
                                 json_pack("[sssss]", "CHOWN", "KILL", "SETGID", "SETUID", "SETPCAP"));
    /* With no grace at all, the object would vanish, and its policies with it, while the pod still runs. With
     * ndots at 1, a name is looked up as it is written, which is what a policy allows. */
    return json_pack("{s[oo] s[o] sO ss si sb sb s{s{ss}} s{s[{ss ss}]}}", "initContainers", first, second,
                     "containers", third, "volumes", draft->volumes, "restartPolicy", "Never",
                     "terminationGracePeriodSeconds", 1, "automountServiceAccountToken", false,
                     "enableServiceLinks", false, "securityContext", "seccompProfile", "type",
                     "RuntimeDefault", "dnsConfig", "options", "name", "ndots", "value", "1");
}

json_t *manifest_eviction(bool allowed)
{
    return json_pack("{ss ss*}", "cluster-autoscaler.kubernetes.io/safe-to-evict", allowed ? "true" : "false",
                     "karpenter.sh/do-not-disrupt", allowed ? NULL : "true");
}

json_t *manifest_template(const struct warmcell_host *host, const struct warmcell_sandbox_settings *settings,
                          uint32_t isolation, struct error *err)
{
    json_auto_t *lists = json_pack("[[][][]]");
    struct draft draft = {host, settings, json_array_get(lists, 0), json_array_get(lists, 1),
                          json_array_get(lists, 2)};
    STRV_ADD(&draft.prepare, GUEST, "--prepare", STAGE "/etc", "--image", "/");
    strv_extend(&draft.prepare, settings->guest_args);
    STRV_ADD(&draft.serve, GUEST, "--container", "--secret", PRIVATE "/secret/bootstrap", "--port");
    strv_addf(&draft.serve, "%d", POD_DATA_PORT);
    strv_add(&draft.serve, "--bootstrap-port");
    strv_addf(&draft.serve, "%d", POD_BOOTSTRAP_PORT);
    if (isolation != WARMCELL_ISOLATION_USER_KERNEL)
        strv_add(&draft.serve, "--commands-die-first");
    strv_extend(&draft.serve, settings->guest_args);
    add_volumes(&draft, manifest_shares_disk(host, isolation));

    json_auto_t *pod = json_pack("{ss ss s{s{} so} so}", "apiVersion", "v1", "kind", "Pod", "metadata",
                                 "labels", "annotations", manifest_eviction(true), "spec", spec_of(&draft));
    strv_clear(&draft.prepare);
    strv_clear(&draft.serve);
    if (!pod) {
        error_fill(err, EINVAL, "the paths, variables and images of a pod must be UTF-8");
        return NULL;
    }
    if (manifest_place(pod, host, err) < 0)
        return NULL;
    json_object_set_new(DIG(pod, "metadata", "annotations"), "warmcell/pool", json_string(host->pool));
    return json_incref(pod);
}

json_t *manifest_pod(const json_t *template, const struct warmcell_sandbox_spec *spec, struct error *err)
{
    json_auto_t *pod = json_deep_copy(template);
    json_auto_t *name = json_sprintf(NAME_PREFIX "%s" POD_SUFFIX, spec->id);
    json_t *labels = DIG(pod, "metadata", "labels");
    for (const char *const *pair = spec->network->labels; pair && *pair; pair++)
        if (json_set_pair(labels, *pair, err) < 0)
            return NULL;
    json_object_set_new(labels, LABEL_SANDBOX, json_string(spec->id));
    json_object_set(DIG(pod, "metadata"), "name", name);
    json_object_set_new(DIG(pod, "spec"), "hostname", json_sprintf(NAME_PREFIX "%s", spec->id));
    if (DIG(labels, LABEL_TRIAL))
        manifest_place_canary(pod);
    json_object_set(DIG(json_array_get(DIG(pod, "spec", "volumes"), 0), "secret"), "secretName", name);

    json_t *command = DIG(json_array_get(DIG(pod, "spec", "containers"), 0), "command");
    json_array_append_new(command, json_string("--id"));
    json_array_append_new(command, json_string(spec->id));
    if (spec->flags & WARMCELL_SANDBOX_DIES_WITH_MANAGER) {
        json_array_append_new(command, json_string("--lifeline-port"));
        json_array_append_new(command, json_sprintf("%d", POD_LIFELINE_PORT));
    }
    return json_incref(pod);
}

json_t *manifest_secret(const json_t *pod, const char *secret)
{
    return json_pack("{ss ss s{ss so} sb s{ss}}", "apiVersion", "v1", "kind", "Secret", "metadata", "name",
                     DIG_TEXT(pod, "metadata", "name"), "ownerReferences", owned_by("Pod", pod), "immutable",
                     true, "stringData", "bootstrap", secret);
}
