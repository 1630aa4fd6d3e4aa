#include "programs/guest/boot/root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "programs/guest/boot/etc.h"
#include "programs/guest/boot/seed.h"

/* Only the guest's user can enter it. It is one level down so that `ls -la /` meets nothing that it cannot
 * read. */
#define PRIVATE "/.warmcell/guest"
#define OLD_ROOT PRIVATE "/old"
#define ANCHOR PRIVATE "/anchor"

/* Something to mount in the new root. */
struct piece {
    const char *target;
    const char *source;         /* NULL for a folder of the sandbox's disk */
    const struct piece *within; /* the nearest piece above it */
};

struct plan {
    const struct settings *settings;
    struct piece *pieces; /* each after those above it */
    size_t count;
};

static int by_target(const void *left, const void *right)
{
    return strcmp(((const struct piece *)left)->target, ((const struct piece *)right)->target);
}

static void make_plan(struct plan *plan)
{
    const struct settings *settings = plan->settings;
    struct piece *pieces =
        xcalloc(settings->bind_sources.count + settings->file_roots.count + 1, sizeof *pieces);
    size_t count = 0;
    pieces[count++] = (struct piece){.target = "/dev/shm"};
    for (size_t i = 0; i < settings->bind_sources.count; i++)
        pieces[count++] = (struct piece){.target = settings->bind_targets.items[i],
                                         .source = settings->bind_sources.items[i]};
    qsort(pieces, count, sizeof *pieces, by_target);

    /* A file root goes after a bind at the same place, so that it starts with that content. */
    for (size_t i = 0; i < settings->file_roots.count; i++) {
        const struct piece root = {.target = settings->file_roots.items[i]};
        size_t at = count++;
        for (; at > 0 && by_target(&pieces[at - 1], &root) > 0; at--)
            pieces[at] = pieces[at - 1];
        pieces[at] = root;
    }

    for (size_t i = 0; i < count; i++)
        for (size_t above = 0; above < i; above++)
            if (path_is_within(pieces[i].target, pieces[above].target))
                pieces[i].within = &pieces[above];
    plan->pieces = pieces;
    plan->count = count;
}

static int mount_tmpfs(const char *path, const char *options, struct error *err)
{
    if (make_folders(path, 0755, err) < 0)
        return error_result(err);
    if (mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return error_errno(err, "cannot mount a tmpfs on %s", path);
    return 0;
}

static int make_mount_point(const char *path, const char *source, struct error *err)
{
    struct stat info;
    if (!source || stat(source, &info) < 0 || S_ISDIR(info.st_mode))
        return make_folders(path, 0755, err);
    autofree char *parent = path_parent(path);
    return make_folders(parent, 0755, err) < 0 ? error_result(err) : replace_file(path, "", 0, 0644, err);
}

/* A folder in the skeleton would hide the symlink, and all that the image reaches through it. */
static int check_parents(const char *image, const char *target, struct error *err)
{
    autofree char *parent = path_parent(target);
    if (strcmp(parent, "/") == 0)
        return 0;
    if (check_parents(image, parent, err) < 0)
        return error_result(err);
    autofree char *in_image = xformat("%s%s", image, parent);
    autofree char *link = read_link(AT_FDCWD, in_image);
    return link
               ? error_set(err, ELOOP, "%s is a symlink to %s in the image; name the real path", parent, link)
               : 0;
}

/* The skeleton has the mount points and the generated files. It is the new root, or lies over the image. */
static int make_skeleton(const struct plan *plan, struct error *err)
{
    const struct settings *settings = plan->settings;
    if (mount_tmpfs("skeleton", "mode=755", err) < 0 || make_folders("skeleton/.warmcell", 0755, err) < 0 ||
        make_folders("skeleton" OLD_ROOT, 0700, err) < 0 || make_folders("skeleton" ANCHOR, 0700, err) < 0 ||
        etc_generate("skeleton/etc", settings, err) < 0)
        return error_result(err);

    for (const struct piece *piece = plan->pieces; piece < plan->pieces + plan->count; piece++) {
        autofree char *path = xformat("skeleton%s", piece->target);
        if (!piece->within &&
            ((settings->image_dir && check_parents(settings->image_dir, piece->target, err) < 0) ||
             make_mount_point(path, piece->source, err) < 0))
            return error_wrap(err, "cannot place %s", piece->target);
    }
    for (size_t i = 0; i < settings->link_paths.count; i++) {
        autofree char *path = xformat("skeleton%s", settings->link_paths.items[i]);
        if (symlink(settings->link_targets.items[i], path) < 0)
            return error_errno(err, "cannot make the symlink %s, so no file root or mount can be below it",
                               settings->link_paths.items[i]);
    }
    return 0;
}

static int enter_root(const struct settings *settings, struct error *err)
{
    const char *root = "skeleton";
    if (settings->image_dir) {
        root = "merged";
        autofree char *layers =
            xformat("lowerdir=%s/skeleton:%s", settings->staging_dir, settings->image_dir);
        if (mkdir(root, 0755) < 0 ||
            mount("overlay", root, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, layers) < 0)
            return error_errno(err, "cannot mount the image as an overlay");
    } else if (mount(NULL, root, NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0) {
        return error_errno(err, "cannot make the root read-only");
    }
    if (chdir(root) < 0 || syscall(SYS_pivot_root, ".", "." OLD_ROOT) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot move into the new root");
    return 0;
}

static int mount_piece(const struct plan *plan, const struct piece *piece, struct error *err)
{
    autofree char *source =
        piece->source ? xformat(OLD_ROOT "%s", piece->source)
                      : xformat(OLD_ROOT "%s/disk/%td", plan->settings->staging_dir, piece - plan->pieces);
    if (piece->within && !piece->within->source) {
        if (!piece->source)
            return make_user_folders(piece->target, err);
        autofree char *parent = path_parent(piece->target);
        if (make_user_folders(parent, err) < 0 || make_mount_point(piece->target, source, err) < 0)
            return error_result(err);
    } else if (access(piece->target, F_OK) < 0) {
        return error_errno(err, "it must exist already, because the folder above it is read-only");
    }

    if (!piece->source && seed_file_root(source, piece->target, err) < 0)
        return error_result(err);
    if (mount(source, piece->target, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "cannot mount it");
    return 0;
}

static int build(const struct plan *plan, struct error *err)
{
    const struct settings *settings = plan->settings;
    autofree char *disk_options = xformat("mode=700,size=%" PRIu64, settings->disk);
    autofree char *with_inodes = xformat("%s,nr_inodes=%" PRIu64, disk_options, settings->disk / 2048);
    if (mount_tmpfs(settings->staging_dir, "mode=700", err) < 0)
        return error_result(err);
    if (chdir(settings->staging_dir) < 0)
        return error_errno(err, "cannot enter %s", settings->staging_dir);
    /* gVisor has no limit on the number of files, and refuses the option. */
    if ((mount_tmpfs("disk", with_inodes, err) < 0 && mount_tmpfs("disk", disk_options, err) < 0) ||
        make_skeleton(plan, err) < 0 || enter_root(settings, err) < 0)
        return error_result(err);

    for (const struct piece *piece = plan->pieces; piece < plan->pieces + plan->count; piece++)
        if (mount_piece(plan, piece, err) < 0)
            return error_wrap(err, "cannot place %s", piece->target);
    /* runsc ends a sandbox that lets go of its first root. The anchor holds that alone, without its mounts.
     */
    if (mount(OLD_ROOT, ANCHOR, NULL, MS_BIND, NULL) < 0 &&
        errno != EINVAL) /* Linux refuses, and has no need */
        return error_errno(err, "cannot anchor the old root");
    if (umount2(OLD_ROOT, MNT_DETACH) < 0)
        return error_errno(err, "cannot leave the old root");

    /* No kernel lets a process in a chroot make a user namespace. In one, a command would have capabilities:
     * under gVisor, enough to pass its limits and to mount a read-only folder writable. */
    if (mount("/", OLD_ROOT, NULL, MS_BIND | MS_REC, NULL) < 0 || chroot(OLD_ROOT) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot shut out user namespaces");
    return 0;
}

int root_build(const struct settings *settings, struct error *err)
{
    struct plan plan = {.settings = settings};
    make_plan(&plan);
    int result = build(&plan, err);
    free(plan.pieces);
    return result;
}
