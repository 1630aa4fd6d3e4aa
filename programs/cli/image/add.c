#include "programs/cli/image/add.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/image/sweep.h"
#include "programs/cli/image/manifest.h"
#include "programs/cli/image/stage.h"
#include "programs/cli/image/tidy.h"
#include "programs/cli/image/tool.h"
#include "programs/cli/output.h"

struct job {
    const struct source *source;
    const char *transport; /* the source's, or the one that an archive turned out to need */
    bool insecure;
    char *skopeo;
    char *umoci;

    char *content;
    int lock;
    char *work; /* in `content`: all that the tools can write */
    char *layout;
    struct manifest manifest;
    int64_t size;
};

static void job_clear(struct job *job)
{
    free(job->skopeo);
    free(job->umoci);
    free(job->content);
    close_at(&job->lock);
    free(job->work);
    free(job->layout);
    manifest_clear(&job->manifest);
}

static int run_skopeo(struct job *job, const char *transport, const char *path, struct error *err)
{
    autofree char *from = source_format(job->source, job->transport = transport, path);
    autostrv struct strv argv = {0};
    /* umoci reads gzip, but not zstd. */
    STRV_ADD(&argv, job->skopeo, "--tmpdir", job->work, "copy", "--remove-signatures", "--format=oci",
             "--dest-compress-format=gzip", "--dest-compress-level=1");
    if (job->insecure || source_is_on_loopback(job->source))
        strv_add(&argv, "--src-tls-verify=false");
    STRV_ADD(&argv, "--", from);
    strv_addf(&argv, TRANSPORT_OCI "%s:image", job->layout);
    return tool_run(strv_items(&argv), job->work, err);
}

static int copy_from_file(struct job *job, struct error *err)
{
    const struct source *source = job->source;
    autofree char *staged = path_join(job->content, "source");
    if (stage_file(source->path, staged, err) < 0)
        return error_result(err);
    int result =
        run_skopeo(job, source->transport ? source->transport : TRANSPORT_DOCKER_ARCHIVE, staged, err);
    /* A tag alone is no Docker reference, and a Docker archive of today is an OCI archive too. */
    if (result == -EINVAL && !source->transport &&
        (strstr(err->text, "manifest.json: file does not") || source->reference)) {
        struct error first = *err;
        result = run_skopeo(job, TRANSPORT_OCI_ARCHIVE, staged, err);
        if (result == -EINVAL && strstr(err->text, "index.json: no such file"))
            *err = first;
    }
    unlink(staged);
    if (result != -EINVAL)
        return result;
    if (strstr(err->text, "manifest.json: file does not"))
        return error_set(
            err, EINVAL,
            "it is neither an OCI archive nor one of `docker save`; an archive of `docker export` "
            "can be unpacked for sandbox.rootfs");
    if (strstr(err->text, "expected 1 item") || strstr(err->text, "more than one image"))
        return error_set(
            err, EINVAL,
            "it holds several images, so name one as FILE:NAME:TAG, or FILE:TAG in an OCI archive");
    return result;
}

static int copy_from_registry(struct job *job, struct error *err)
{
    int result = run_skopeo(job, job->source->transport, NULL, err);
    if (result != -EINVAL || strstr(err->text, "invalid reference format"))
        return result;
    bool is_tls = strstr(err->text, "x509:") || strstr(err->text, "HTTP response to HTTPS client");
    return error_set(
        err, EIO, "%s%s", err->text,
        is_tls ? "; put the registry's CA into /etc/containers/certs.d/HOST:PORT/ca.crt, or pass "
                 "--insecure to trust it unverified"
        : job->source->is_guess ? "; no file has that name, so it was taken for an image in a registry"
                                : "");
}

static int unpack(struct job *job, struct error *err)
{
    /* A layer's whiteout can remove the folder above the root, so that one holds nothing else. */
    autofree char *above = path_join(job->work, "unpacked");
    autofree char *unpacked = path_join(above, IMAGE_ROOTFS);
    autofree char *rootfs = path_join(job->content, IMAGE_ROOTFS);
    autofree char *image = xformat("%s:image", job->layout);
    /* Rootless for root too: all files become this user's, and no device is made. */
    const char *const argv[] = {job->umoci, "--log=error", "raw",    "unpack", "--rootless",
                                "--image",  image,         unpacked, NULL};
    if (make_folders(above, 0700, err) < 0 || tool_run(argv, job->work, err) < 0 ||
        tidy_root(unpacked, &job->size, err) < 0)
        return error_result(err);
    return rename(unpacked, rootfs) < 0 ? error_errno(err, "cannot create %s", rootfs)
                                        : remove_tree(job->work, err);
}

static int write_notes(const struct job *job, struct error *err)
{
    const struct strv *env = &job->manifest.env;
    autofree char *pairs = xmalloc(IMAGE_ENV_LIMIT);
    char *end = pairs;
    for (size_t i = 0; i < env->count; i++)
        end = stpcpy(end, env->items[i]) + 1;

    autofree char *source = source_format(job->source, job->transport, job->source->path);
    json_auto_t *about =
        json_pack("{so so so sI so}", "source", json_text(source), "digest", json_text(job->manifest.digest),
                  "platform", json_text(job->manifest.platform), "size_bytes", (json_int_t)job->size,
                  "added_at", json_time(clock_utc()));
    autofree char *text = json_dumps(about, JSON_COMPACT);
    autofree char *env_path = path_join(job->content, IMAGE_ENV);
    autofree char *about_path = path_join(job->content, IMAGE_ABOUT);
    if (replace_file(env_path, pairs, (size_t)(end - pairs), 0600, err) < 0)
        return error_result(err);
    return text ? replace_file(about_path, text, strlen(text), 0600, err) : error_plain(err, ENOMEM);
}

static int begin(struct job *job, const char *store_path, struct error *err)
{
    autostore struct image_store store = IMAGE_STORE(store_path);
    if (image_store_open(&store, true, err) < 0 ||
        (job->lock = image_store_begin(&store, &job->content, err)) < 0)
        return error_result(err);
    job->work = path_join(job->content, "work");
    job->layout = path_join(job->work, "oci");
    return make_folders(job->work, 0700, err);
}

static int publish(const struct job *job, const char *store_path, const char *name, struct error *err)
{
    /* Else a loss of power could leave the name with empty files. */
    if (syncfs(job->lock) < 0)
        return error_errno(err, "cannot write to %s", store_path);
    autostore struct image_store store = IMAGE_STORE(store_path);
    if (image_store_open(&store, false, err) < 0)
        return error_result(err);
    return tool_interruption() ? error_set(err, EINTR, "it was interrupted")
                               : image_store_name(&store, name, job->content, err);
}

static void sweep(const char *store_path)
{
    struct error err;
    if (image_sweep(store_path, &err) < 0)
        log_warning("%s", err.text);
}

static int fill(struct job *job, const char *store_path, struct error *err)
{
    sweep(store_path); /* what a killed add left may take the space that this one needs */
    if ((job->source->path ? copy_from_file(job, err) : copy_from_registry(job, err)) < 0 ||
        manifest_read(&job->manifest, job->layout, err) < 0 || unpack(job, err) < 0)
        return error_result(err);
    if (manifest_is_foreign(&job->manifest))
        log_warning("the image is for %s, so its programs may not run on this host", job->manifest.platform);
    return write_notes(job, err);
}

int image_add(const char *store_path, const char *name, const struct source *source, bool insecure,
              struct error *err)
{
    __attribute__((cleanup(job_clear))) struct job job = {.source = source, .insecure = insecure, .lock = -1};
    if (!(job.skopeo = tool_locate("skopeo", err)) || !(job.umoci = tool_locate("umoci", err)))
        return error_result(err);
    if (strchr(store_path, ':'))
        return error_set(err, ENOTSUP,
                         "skopeo cannot write to %s, as it has a colon; " IMAGES_VARIABLE
                         " names another place",
                         store_path);

    tool_defer_signals();
    int result = begin(&job, store_path, err) < 0 || fill(&job, store_path, err) < 0
                     ? error_result(err)
                     : publish(&job, store_path, name, err);
    close_at(&job.lock);
    if (job.content)
        sweep(store_path);
    if (tool_interruption() && result < 0) {
        signal(tool_interruption(), SIG_DFL);
        raise(tool_interruption());
    }
    if (result == -ENOSPC)
        return error_set(err, ENOSPC, "there is no space left in %s; " IMAGES_VARIABLE " names another place",
                         store_path);
    return result;
}
