#include "lib/image/sweep.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"

static char *boot_id(void)
{
    autofree char *text = read_file("/proc/sys/kernel/random/boot_id", 64, NULL);
    return text ? xstrndup(text, strcspn(text, "\n")) : NULL;
}

static char *mount_namespace(void)
{
    return read_link(AT_FDCWD, "/proc/self/ns/mnt");
}

/* A pin's text is "ID BOOT NAMESPACE FOLDER". */
int image_pin(const struct image_store *store, const char *content, const char *sandbox, const char *folder,
              struct error *err)
{
    autofree char *id = path_last_name(content);
    autofree char *boot = boot_id();
    autofree char *mounts = boot ? mount_namespace() : NULL;
    autofree char *text = mounts ? xformat("%s %s %s %s", id, boot, mounts, folder) : NULL;
    autofree char *link = path_join("pins", sandbox);
    if (!text || symlinkat(text, store->fd, link) < 0)
        return error_errno(err, "cannot note in %s that the image is in use", store->path);
    return 0;
}

bool image_unpin(const char *path, const char *sandbox)
{
    autofree char *link = xformat("%s/pins/%s", path, sandbox);
    return unlink(link) == 0;
}

/* From another mount namespace, a folder that exists may be out of sight. In doubt a pin holds. */
static bool has_lapsed(char *details)
{
    autofree char *boot = boot_id();
    autofree char *mounts = mount_namespace();
    const char *its_boot = strsep(&details, " ");
    const char *its_mounts = strsep(&details, " ");
    if (!details || !boot || !mounts)
        return false;
    return strcmp(its_boot, boot) != 0 ||
           (strcmp(its_mounts, mounts) == 0 && access(details, F_OK) < 0 && errno == ENOENT);
}

/* Adds the ids that the symlinks in "names" or "pins" stand for. */
static int add_needed(const struct image_store *store, const char *part, struct strv *ids, struct error *err)
{
    autostrv struct strv links = {0};
    if (list_folder(store->fd, part, &links) < 0)
        return error_errno(err, "cannot read %s/%s", store->path, part);
    for (size_t i = 0; i < links.count; i++) {
        autofree char *link = path_join(part, links.items[i]);
        autofree char *text = read_link(store->fd, link);
        if (!text && errno != ENOENT)
            return error_errno(err, "cannot read %s/%s", store->path, link);
        char *details = text;
        const char *id = strsep(&details, " ");
        if (details && has_lapsed(details))
            unlinkat(store->fd, link, 0);
        else if (id)
            strv_add(ids, id);
    }
    return 0;
}

static bool all_among(const struct strv *some, const struct strv *all)
{
    for (size_t i = 0; i < some->count; i++)
        if (!strv_contains(all, some->items[i]))
            return false;
    return true;
}

/* Returns a lock on content that nothing needs. Nothing can come to need it, since it has no name. */
static int take_unneeded(const char *path, char **content, struct error *err)
{
    autostore struct image_store store = IMAGE_STORE(path);
    autostrv struct strv ids = {0};
    autostrv struct strv needed = {0};
    if (image_store_open(&store, false, err) < 0)
        return error_result(err);
    if (list_folder(store.fd, "content", &ids) < 0)
        return error_errno(err, "cannot read %s/content", path);
    if (add_needed(&store, "names", &needed, err) < 0 ||
        (!all_among(&ids, &needed) && add_needed(&store, "pins", &needed, err) < 0))
        return error_result(err);

    for (size_t i = 0; i < ids.count; i++) {
        autofree char *folder = xformat("%s/content/%s", path, ids.items[i]);
        autoclose int lock = strv_contains(&needed, ids.items[i]) ? -1 : open_real_folder(AT_FDCWD, folder);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0) {
            *content = TAKE(folder);
            return take_fd(&lock);
        }
    }
    return error_plain(err, ENOENT);
}

/* An image that was only partly added may have folders that shut out even their owner. */
static void open_up(const char *path)
{
    struct stat info;
    autostrv struct strv names = {0};
    if (lstat(path, &info) < 0 || !S_ISDIR(info.st_mode))
        return;
    chmod(path, 0700);
    list_folder(AT_FDCWD, path, &names);
    for (size_t i = 0; i < names.count; i++) {
        autofree char *inner = path_join(path, names.items[i]);
        open_up(inner);
    }
}

int image_sweep(const char *path, struct error *err)
{
    for (;;) {
        autofree char *content = NULL;
        autoclose int lock = take_unneeded(path, &content, err);
        if (!content)
            return lock == -ENOENT ? 0 : lock;
        if (remove_tree(content, err) == 0)
            continue;
        open_up(content);
        if (remove_tree(content, err) < 0)
            return error_result(err);
    }
}
