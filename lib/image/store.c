#include "lib/image/store.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/base/text.h"

enum {
    FORMAT = 1,
    LONGEST_NAME = 128,
};

#define NEW_FORMAT "format.new"

/* A sweep removes what it does not know, so a folder with anything else in it never becomes a store. */
static int write_format(const struct image_store *store, struct error *err)
{
    autostrv struct strv names = {0};
    if (list_folder(store->fd, ".", &names) < 0)
        return error_errno(err, "cannot read %s", store->path);
    if (names.count > (size_t)strv_contains(&names, NEW_FORMAT) + strv_contains(&names, "lost+found"))
        return error_set(err, ENOTEMPTY,
                         "%s is not an image store, and is not empty; " IMAGES_VARIABLE
                         " names another place",
                         store->path);
    autoclose int fd = openat(store->fd, NEW_FORMAT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || dprintf(fd, "%d\n", FORMAT) < 0 || fsync(fd) < 0 ||
        renameat(store->fd, NEW_FORMAT, store->fd, "format") < 0)
        return error_errno(err, "cannot make an image store in %s", store->path);
    return 0;
}

static int check_format(const struct image_store *store, bool create, struct error *err)
{
    autofree char *path = path_join(store->path, "format");
    autofree char *text = read_file(path, 64, NULL);
    if (!text)
        return errno == ENOENT && create ? write_format(store, err)
                                         : error_errno(err, "cannot read %s", path);
    long format = strtol(text, NULL, 10);
    if (format > FORMAT)
        return error_set(err, ENOTSUP, "the image store %s has format %ld, from a later warmcell",
                         store->path, format);
    return format == FORMAT ? 0 : error_set(err, EBADMSG, "the image store's %s is damaged", path);
}

static int make_parts(const struct image_store *store, struct error *err)
{
    if (fchmod(store->fd, 0700) < 0)
        return error_errno(err, "cannot keep other users out of %s", store->path);
    for (const char *const *part = (const char *const[]){"names", "content", "pins", NULL}; *part; part++)
        if (mkdirat(store->fd, *part, 0700) < 0 && errno != EEXIST)
            return error_errno(err, "cannot create %s/%s", store->path, *part);
    return 0;
}

int image_store_open(struct image_store *store, bool create, struct error *err)
{
    /* Root's lies in the default state folder, which clients must pass through. */
    autofree char *parent = path_parent(store->path);
    mode_t parent_mode = geteuid() == 0 ? 0755 : 0700;
    if (create && (make_folders(parent, parent_mode, err) < 0 || make_folders(store->path, 0700, err) < 0))
        return error_wrap(err, "cannot keep images (" IMAGES_VARIABLE " says where)");

    store->fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->fd < 0)
        return error_errno(err, "cannot open the image store %s", store->path);
    if (place_check_own(store->path, err) < 0)
        return error_wrap(err, "cannot use the image store");
    if (TEMP_FAILURE_RETRY(flock(store->fd, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock %s", store->path);
    if (check_format(store, create, err) < 0)
        return error_result(err);
    return create ? make_parts(store, err) : 0;
}

void image_store_close(struct image_store *store)
{
    if (store->fd >= 0)
        flock(store->fd, LOCK_UN); /* a child that another thread is starting has the descriptor too */
    close_at(&store->fd);
}

int image_check_name(const char *name, struct error *err)
{
    const char *const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:";
    if (isalnum((unsigned char)name[0]) && strlen(name) <= LONGEST_NAME && !name[strspn(name, allowed)])
        return 0;
    return error_set(
        err, EINVAL,
        "\"%.200s\" cannot be the name of an image that `warmcell image add` stores: use a letter or "
        "digit, then up to %d letters, digits, '.', '_', '-' or ':'",
        name, LONGEST_NAME - 1);
}

int image_store_names(const struct image_store *store, struct strv *names, struct error *err)
{
    if (list_folder(store->fd, "names", names) < 0 && errno != ENOENT)
        return error_errno(err, "cannot read %s/names", store->path);
    return 0;
}

static void explain_absence(const struct image_store *store, const char *name, struct error *err)
{
    autostrv struct strv names = {0};
    if (store->fd >= 0)
        image_store_names(store, &names, err);
    autofree char *suggestion = names.count ? text_suggest(name, strv_items(&names)) : xstrdup("");
    error_fill(err, ENOENT, "there is no image \"%s\" in %s (`warmcell image add %s SOURCE` adds it)%s", name,
               store->path, name, suggestion);
}

char *image_store_find(struct image_store *store, const char *name, struct error *err)
{
    if (image_check_name(name, err) < 0 ||
        (store->fd < 0 && image_store_open(store, false, err) < 0 && err->code != ENOENT))
        return NULL;
    autofree char *link = xformat("%s/names/%s", store->path, name);
    autofree char *id = read_link(AT_FDCWD, link);
    if (id && is_sandbox_id(id))
        return xformat("%s/content/%s", store->path, id);
    if (!id && errno == ENOENT)
        explain_absence(store, name, err);
    else
        error_fill(err, EBADMSG, "%s is damaged; add the image again", link);
    return NULL;
}

int image_read_env(const char *content, struct strv *env, struct error *err)
{
    size_t size = 0;
    autofree char *path = path_join(content, IMAGE_ENV);
    autofree char *pairs = read_file(path, IMAGE_ENV_LIMIT, &size);
    if (!pairs)
        return error_errno(err, "cannot read %s", path);
    for (const char *pair = pairs; pair < pairs + size; pair += strlen(pair) + 1)
        strv_add(env, pair);
    return 0;
}

int image_store_begin(const struct image_store *store, char **content, struct error *err)
{
    char id[SANDBOX_ID_LENGTH + 1];
    random_hex(id, SANDBOX_ID_LENGTH);
    *content = xformat("%s/content/%s", store->path, id);
    autoclose int lock = mkdir(*content, 0700) < 0 ? -1 : open_real_folder(AT_FDCWD, *content);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_errno(err, "cannot create %s", *content);
    return take_fd(&lock);
}

/* The old content may be removed next, so the change must be on the disk first. */
static int sync_names(const struct image_store *store)
{
    autoclose int names = open_real_folder(store->fd, "names");
    return names < 0 ? -1 : fsync(names);
}

int image_store_name(const struct image_store *store, const char *name, const char *content,
                     struct error *err)
{
    autofree char *id = path_last_name(content);
    autofree char *draft = path_join(content, "name");
    autofree char *link = path_join("names", name);
    if (symlink(id, draft) < 0 || renameat(AT_FDCWD, draft, store->fd, link) < 0 || sync_names(store) < 0)
        return error_errno(err, "cannot write %s/%s", store->path, link);
    return 0;
}

int image_store_unname(const struct image_store *store, const char *name, struct error *err)
{
    autofree char *link = path_join("names", name);
    if (unlinkat(store->fd, link, 0) < 0 || sync_names(store) < 0)
        return error_errno(err, "cannot remove %s/%s", store->path, link);
    return 0;
}
