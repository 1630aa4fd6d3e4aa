#include "plugins/allocators/kata/container.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/plugin/child.h"
#include "plugins/allocators/kata/image.h"
#include "plugins/allocators/kata/spec.h"

/* So that no other allocator takes the folder for its own, and removes what leads to the container. */
#define FOLDER_SUFFIX ".container"
#define OWNER_LABEL "warmcell.owner"
#define ENDPOINT_LABEL "warmcell.endpoint"

void container_init(struct container *container, const struct site *site, const char *id)
{
    *container = (struct container){.site = site,
                                    .name = xformat(CONTAINER_PREFIX "%s", id),
                                    .folder = xformat("%s/%s" FOLDER_SUFFIX, site->host->state_dir, id),
                                    .output = -1,
                                    .lifeline = -1,
                                    .watchdog = -1};
    snprintf(container->id, sizeof container->id, "%s", id);
}

void container_clear(struct container *container)
{
    close_at(&container->output);
    close_at(&container->lifeline);
    close_at(&container->watchdog);
    layout_clear(&container->layout);
    free_secret(container->secret);
    free(container->name);
    free(container->folder);
    free(container->endpoint);
}

void container_remove_secret(const struct container *container)
{
    autofree char *path = path_join(container->folder, "secret");
    unlink(path);
}

char *container_last_words(const struct container *container)
{
    char text[512] = "";
    if (container->output < 0 || read(container->output, text, sizeof text - 1) <= 0)
        return xstrdup("");
    const char *words = text_after(text, "ready\n") ? text + strlen("ready\n") : text;
    return xstrndup(words, strcspn(words, "\n"));
}

/* For reading and writing, so that neither we nor the shim wait for the other. */
static int open_fifo(const char *path, struct error *err)
{
    int fd = mkfifo(path, 0600) < 0 && errno != EEXIST ? -1 : open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "cannot open the FIFO %s", path) : fd;
}

/* A shim keeps a container's stdin open whatever becomes of us, so something must write to it when we die.
 * `wc` does just that: it prints at the end of its input. */
static int start_watchdog(struct container *container, const char *path, struct error *err)
{
    autofree char *program = path_find_program("wc");
    autoclose int fifo = open_fifo(path, err);
    if (fifo < 0)
        return fifo;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    autoclose int theirs = ends[0];
    container->lifeline = ends[1];
    container->watchdog = child_start(
        container->site->host,
        (struct warmcell_spawn){.argv = (const char *const[]){program ? program : "/usr/bin/wc", NULL},
                                .descriptor_count = 2,
                                .descriptors = (const int32_t[]){theirs, fifo}},
        err);
    return container->watchdog < 0 ? error_result(err) : 0;
}

static int record(struct container *container, const struct image *image, struct error *err)
{
    const struct site *site = container->site;
    if (image->name)
        layout_show_image(&container->layout, NULL, &image->env);
    autofree char *document = spec_write(site, &container->layout, container->name, err);
    if (!document)
        return error_result(err);
    CTD(Any) spec = CTD_INIT(ANY);
    spec.type_url = "types.containerd.io/opencontainers/runtime-spec/1/Spec";
    spec.value = rpc_bytes(document);

    CTD(RuntimeOptions) options = CTD_INIT(RUNTIME_OPTIONS);
    options.config_path = (char *)(site->shim_config ? site->shim_config : "");
    autofree uint8_t *packed = xmalloc(ctd__runtime_options__get_packed_size(&options) + 1);
    CTD(Any) any_options = CTD_INIT(ANY);
    any_options.type_url = "runtimeoptions.v1.Options";
    any_options.value = (ProtobufCBinaryData){ctd__runtime_options__pack(&options, packed), packed};
    CTD(Runtime) runtime = CTD_INIT(RUNTIME);
    runtime.name = (char *)site->shim.runtime;
    runtime.options = site->shim_config ? &any_options : NULL;

    CTD(Label) owner = CTD_INIT(LABEL);
    owner.key = OWNER_LABEL;
    owner.value = (char *)site->host->owner;
    CTD(Label) endpoint = CTD_INIT(LABEL);
    endpoint.key = ENDPOINT_LABEL;
    endpoint.value = container->endpoint;
    CTD(Label) * labels[] = {&owner, &endpoint};

    CTD(Container) described = CTD_INIT(CONTAINER);
    described.id = container->name;
    described.n_labels = ARRAY_SIZE(labels);
    described.labels = labels;
    described.runtime = &runtime;
    described.spec = &spec;
    if (image->name) {
        described.image = image->name;
        described.snapshotter = (char *)site->snapshotter;
        described.snapshot_key = container->name;
    }
    CTD(OneContainer) request = CTD_INIT(ONE_CONTAINER);
    request.container = &described;
    return containerd_do(site->client, &CONTAINER_CREATE, &request, err);
}

static int run_task(struct container *container, CTD(Mount) * *mounts, size_t count, struct error *err)
{
    autofree char *output = path_join(container->folder, "output");
    autofree char *input = container->dies_with_manager ? path_join(container->folder, "input") : NULL;
    if ((container->output = open_fifo(output, err)) < 0 ||
        (input && start_watchdog(container, input, err) < 0))
        return error_result(err);
    if (atomic_load(&container->cancelled))
        return error_set(err, ECANCELED, "the start was cancelled");

    CTD(CreateTask) create = CTD_INIT(CREATE_TASK);
    create.container_id = container->name;
    create.n_rootfs = count;
    create.rootfs = mounts;
    create.stdin = input ? input : "";
    create.stdout = create.stderr = output;
    const CTD(Name) start = containerd_name(container->name);
    struct rpc_client *client = container->site->client;
    return containerd_do(client, &TASK_CREATE, &create, err) < 0
               ? error_result(err)
               : containerd_do(client, &TASK_START, &start, err);
}

/* The guest builds the real root, from what is mounted into this one. */
static int start_on_empty_root(struct container *container, struct error *err)
{
    autofree char *root = path_join(container->folder, "rootfs");
    if (make_folders(root, 0755, err) < 0 || record(container, &(struct image){0}, err) < 0)
        return error_result(err);
    char *options[] = {"rbind", "rw"};
    CTD(Mount) mount = CTD_INIT(MOUNT);
    mount.type = "bind";
    mount.source = root;
    mount.n_options = ARRAY_SIZE(options);
    mount.options = options;
    return run_task(container, (CTD(Mount) *[]){&mount}, 1, err);
}

/* The container comes first: containerd collects a snapshot that nothing names. */
static int start_on_image(struct container *container, struct error *err)
{
    const struct site *site = container->site;
    __attribute__((cleanup(image_clear))) struct image image = {0};
    automessage CTD(Mounts) *root = NULL;
    if (image_find(&image, site->client, site->image, err) == 0 && record(container, &image, err) == 0) {
        CTD(Snapshot) request = CTD_INIT(SNAPSHOT);
        request.snapshotter = (char *)site->snapshotter;
        request.key = container->name;
        request.parent = image.snapshot;
        root = containerd_ask(site->client, &SNAPSHOT_PREPARE, &request, err);
    }
    if (root)
        return run_task(container, root->mounts, root->n_mounts, err);
    if (err->code != ENOENT)
        return error_wrap(err, "image \"%s\"", site->image);
    return error_set(err, ENOENT,
                     "image \"%s\" is not there, or not unpacked; get it with `ctr -n %s images pull "
                     "--snapshotter %s %s`, or `images import` (%s)",
                     site->image, site->namespace, site->snapshotter, image.name, err->text);
}

int container_start(struct container *container, struct error *err)
{
    autofree char *secret = path_join(container->folder, "secret");
    if (make_folders(container->folder, 0700, err) < 0 ||
        replace_file(secret, container->secret, strlen(container->secret), 0400, err) < 0)
        return error_result(err);
    free_secret(TAKE(container->secret));
    STRV_ADD(&container->layout.argv, "--secret", layout_add_source(&container->layout, secret));
    int result =
        container->site->image ? start_on_image(container, err) : start_on_empty_root(container, err);
    layout_clear(&container->layout);
    return result;
}

static const char *label_of(const CTD(Container) * described, const char *key)
{
    for (size_t i = 0; described && i < described->n_labels; i++)
        if (strcmp(described->labels[i]->key, key) == 0)
            return described->labels[i]->value;
    return "";
}

/* To us, another owner's container does not exist. */
static CTD(OneContainer) * find_own(const struct container *container, struct error *err)
{
    const CTD(Name) request = containerd_name(container->name);
    automessage CTD(OneContainer) *found =
        containerd_ask(container->site->client, &CONTAINER_GET, &request, err);
    if (!found || strcmp(label_of(found->container, OWNER_LABEL), container->site->host->owner) == 0)
        return TAKE(found);
    error_fill(err, ENOENT, "%s has another owner", container->name);
    return NULL;
}

int container_is_alive(const struct site *site, const char *id, struct error *err)
{
    autofree char *name = xformat(CONTAINER_PREFIX "%s", id);
    const CTD(Name) request = containerd_name(name);
    automessage CTD(OneProcess) *task = containerd_ask(site->client, &TASK_GET, &request, err);
    if (!task || !task->process)
        return task || err->code == ENOENT ? 0 : error_result(err);
    return task->process->status != CTD__STATUS__CREATED && task->process->status != CTD__STATUS__STOPPED;
}

int container_adopt(struct container *container, struct error *err)
{
    automessage CTD(OneContainer) *found = find_own(container, err);
    if (!found)
        return err->code == ENOENT ? error_set(err, ESRCH, "its container is gone") : error_result(err);
    int alive = container_is_alive(container->site, container->id, err);
    if (alive <= 0)
        return alive < 0 ? alive : error_set(err, ESRCH, "its container ended while no manager ran");
    free(container->endpoint);
    container->endpoint = xstrdup(label_of(found->container, ENDPOINT_LABEL));
    autofree char *output = path_join(container->folder, "output");
    close_at(&container->output);
    container->output = open_fifo(output, err); /* without it, a death only has fewer words */
    return 0;
}

static int do_unless_gone(const struct site *site, const struct rpc_method *method, const void *request,
                          struct error *err)
{
    int result = containerd_do(site->client, method, request, err);
    return result == -ENOENT ? 0 : result;
}

static int end_task(const struct container *container, struct error *err)
{
    const struct site *site = container->site;
    const CTD(Name) task = containerd_name(container->name);
    CTD(Kill) kill = CTD_INIT(KILL);
    kill.container_id = container->name;
    kill.signal = SIGKILL;
    int alive = container_is_alive(site, container->id, err);
    if (alive < 0 || (alive && (do_unless_gone(site, &TASK_KILL, &kill, err) < 0 ||
                                do_unless_gone(site, &TASK_WAIT, &task, err) < 0)))
        return error_result(err);
    return do_unless_gone(site, &TASK_DELETE, &task, err);
}

/* The record goes last, since it is how a later manager finds the rest. */
static int remove_own(const struct container *container, const CTD(Container) * described, struct error *err)
{
    CTD(Snapshot) snapshot = CTD_INIT(SNAPSHOT);
    snapshot.snapshotter = described->snapshotter;
    snapshot.key = described->snapshot_key;
    const CTD(Name) name = containerd_name(container->name);
    if (end_task(container, err) < 0 ||
        (snapshot.key[0] && do_unless_gone(container->site, &SNAPSHOT_REMOVE, &snapshot, err) < 0))
        return error_result(err);
    return do_unless_gone(container->site, &CONTAINER_DELETE, &name, err);
}

int container_remove(struct container *container, struct error *err)
{
    automessage CTD(OneContainer) *found = find_own(container, err);
    if (found ? remove_own(container, found->container, err) < 0 : err->code != ENOENT)
        return error_result(err);
    child_signal(container->watchdog, SIGKILL);
    child_reap(container->watchdog);
    return remove_tree(container->folder, err);
}

static void add_id(struct strv *ids, const char *id)
{
    if (id && is_sandbox_id(id) && !strv_contains(ids, id))
        strv_add(ids, id);
}

static int take_container(void *ids, const void *response, struct error *err)
{
    (void)err;
    const CTD(Container) *described = ((const CTD(OneContainer) *)response)->container;
    add_id(ids, described ? text_after(described->id, CONTAINER_PREFIX) : NULL);
    return 0;
}

int containers_list(const struct site *site, struct strv *ids, struct error *err)
{
    autostrv struct strv folders = {0};
    if (list_folder(AT_FDCWD, site->host->state_dir, &folders) < 0)
        return error_errno(err, "cannot list %s", site->host->state_dir);
    for (size_t i = 0; i < folders.count; i++) {
        autofree char *id = xstrndup(folders.items[i], SANDBOX_ID_LENGTH);
        if (strcmp(folders.items[i] + strlen(id), FOLDER_SUFFIX) == 0)
            add_id(ids, id);
    }

    autofree char *filter = xformat("labels.\"" OWNER_LABEL "\"==%s", site->host->owner);
    CTD(Filters) request = CTD_INIT(FILTERS);
    request.n_filters = 1;
    request.filters = &filter;
    return containerd_read(site->client, &CONTAINER_LIST, &request, take_container, ids, err);
}
