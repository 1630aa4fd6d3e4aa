#include "lib/base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "lib/base/files.h"

struct walk {
    walk_visitor *visit;
    void *context;
    bool stopped;
    bool is_lost;
    unsigned depth;
    char path[WALK_LONGEST_PATH + NAME_MAX + 2];
};

/* Each item is a type, then a name. A folder is there twice: as "name" for itself, and as "name/" for what is
 * in it, since "name.txt" sorts between the two. */
enum {
    PASSED_OVER = 0x7f,
    ENTRIES_SIZE = 32 << 10,
    MOST_OPEN_FOLDERS = 64,
};

static int by_name(const void *left, const void *right)
{
    return strcmp(*(char *const *)left + 1, *(char *const *)right + 1);
}

static void add_item(int folder, const struct dirent64 *entry, struct strv *items)
{
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
        return;
    struct stat info;
    int type = entry->d_type;
    if (type == DT_UNKNOWN)
        type = fstatat(folder, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0 ? DT_REG : IFTODT(info.st_mode);
    strv_addf(items, "%c%s", type, entry->d_name);
    if (type == DT_DIR)
        strv_addf(items, "%c%s/", type, entry->d_name);
}

/* Not readdir(): opening its stream takes three more system calls. */
static int read_items(int folder, struct strv *items)
{
    autofree char *entries = xmalloc(ENTRIES_SIZE);
    ssize_t length = 0;
    while ((length = getdents64(folder, entries, ENTRIES_SIZE)) > 0)
        for (ssize_t at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen)
            add_item(folder, (struct dirent64 *)(entries + at), items);
    if (length < 0 && errno != ENOENT) /* one that was removed meanwhile is empty */
        return -1;
    if (items->count)
        qsort(items->items, items->count, sizeof *items->items, by_name);
    return 0;
}

static void pass_over(const struct strv *items, const char *item)
{
    autofree char *key = xformat("%s/", item);
    char **inside = bsearch(&key, items->items, items->count, sizeof *items->items, by_name);
    if (inside)
        **inside = PASSED_OVER;
}

static int walk_folder(struct walk *walk, int *folder, size_t length);

/* The folder above, if it is still the one that `expected` describes; else -1. */
static int open_parent(int folder, const struct stat *expected)
{
    struct stat found;
    autoclose int parent = openat(folder, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool is_same = parent >= 0 && fstat(parent, &found) == 0 && found.st_dev == expected->st_dev &&
                   found.st_ino == expected->st_ino;
    return is_same ? take_fd(&parent) : -1;
}

/* Far down, it closes the parent for that time, so that no tree takes more than a few descriptors. */
static int walk_child(struct walk *walk, int *parent, const char *name, size_t length)
{
    errno = ENAMETOOLONG;
    autoclose int child = length < WALK_LONGEST_PATH ? open_real_folder(*parent, name) : -1;
    if (child < 0)
        return -1;
    struct stat above;
    const bool is_deep = walk->depth >= MOST_OPEN_FOLDERS;
    if (is_deep) {
        if (fstat(*parent, &above) < 0 || fstatat(child, "..", &(struct stat){0}, 0) < 0)
            return -1;
        close_at(parent);
    }
    walk->depth++;
    int code = walk_folder(walk, &child, length) < 0 ? errno : 0;
    walk->depth--;
    if (is_deep && !walk->stopped && (*parent = open_parent(child, &above)) < 0)
        walk->is_lost = walk->stopped = true;
    errno = code;
    return code && !walk->stopped ? -1 : 0;
}

static int walk_folder(struct walk *walk, int *folder, size_t length)
{
    autostrv struct strv items = {0};
    if (read_items(*folder, &items) < 0)
        return -1;

    for (size_t i = 0; i < items.count && !walk->stopped; i++) {
        char *item = items.items[i];
        if (item[0] == PASSED_OVER)
            continue;
        char *end = stpcpy(walk->path + length, item + 1);
        int error = 0;
        if (end[-1] == '/') {
            autofree char *child = xstrndup(item + 1, strlen(item) - 2);
            if (walk_child(walk, folder, child, (size_t)(end - walk->path)) == 0)
                continue;
            error = errno;
            end[-1] = '\0';
        }
        const struct walk_entry entry = {*folder, walk->path + length, walk->path, DTTOIF(item[0]), error};
        enum walk_next next = walk->visit(walk->context, &entry);
        walk->stopped = next == WALK_STOP;
        if (next == WALK_PAST && item[0] == DT_DIR && !error)
            pass_over(&items, item);
    }
    return 0;
}

int walk_tree(int dir, const char *name, walk_visitor *visit, void *context)
{
    struct walk walk = {.visit = visit, .context = context};
    if (walk_child(&walk, &dir, name, 0) < 0)
        return -1;
    errno = ESTALE;
    return walk.is_lost ? -1 : 0;
}
