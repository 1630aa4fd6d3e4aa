#include "programs/guest/files/search.h"

#include <fcntl.h>
#include <string.h>

#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

enum {
    PAGE_BYTES = 1 << 20,
    RESULT_FRAMING = 64,
};

static void end_page(struct search *search)
{
    void *results = query_bytes(search->query, search->results, search->in_page * sizeof(void *)).data;
    query_respond(search->query, search->page(search, results, search->in_page));
    search->in_page = search->page_bytes = 0;
}

void search_add(struct search *search, void *result, size_t bytes)
{
    search->truncated = search->count == search->limit;
    if (search->truncated)
        return;
    search->count++;
    search->results[search->in_page++] = result;
    search->page_bytes += bytes + RESULT_FRAMING;
    if (search->page_bytes >= PAGE_BYTES)
        end_page(search);
}

bool search_is_over(const struct search *search)
{
    return search->truncated || search->query->cancelled || search->query->refusal.code;
}

static enum walk_next visit(void *context, const struct walk_entry *entry)
{
    struct search *search = context;
    if (entry->error == ENAMETOOLONG || entry->error == EMFILE || entry->error == ENFILE) {
        /* The rest of the tree is there and may be read, so a result without it would be wrong. */
        error_fill(&search->query->refusal, E2BIG, "the search cannot go below %.200s: %s", entry->path,
                   entry->error == ENAMETOOLONG ? "a path is limited to 16 KB" : strerror(entry->error));
    } else if (entry->error || !search->globs.count || glob_matches(&search->globs, entry->path)) {
        bool would_mean_home = !search->prefix[0] && path_starts_at_home(entry->path);
        autofree char *path = xformat("%s%s", would_mean_home ? "./" : search->prefix, entry->path);
        struct error err;
        if (entry->error && error_plain(&err, entry->error) < 0)
            search->fail(search, path, &err);
        else
            search->visit(search, entry, path);
    }
    return search_is_over(search) ? WALK_STOP : search->recursive ? WALK_ON : WALK_PAST;
}

static char *prefix_of(const char *path)
{
    while (text_after(path, "./") && !path_starts_at_home(path + 1 + strspn(path + 1, "/")))
        path += 1 + strspn(path + 1, "/");
    if (!path[0] || strcmp(path, ".") == 0)
        return xstrdup("");
    return xformat("%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
}

/* An absolute glob starts with the folder, as that was named or as it really is. */
static int read_glob(struct search *search, const char *glob, const struct location *location)
{
    struct error *refusal = &search->query->refusal;
    autofree char *from_home = path_starts_at_home(glob) ? roots_absolute(search->query->roots, glob) : NULL;
    glob = from_home ? from_home : glob;
    if (glob[0] != '/')
        return glob[0] ? glob_add(&search->globs, glob, refusal) : 0;
    bool is_itself = strcmp(location->name, ".") == 0;
    autofree char *real =
        xformat("%s/%s%s", location->folder, is_itself ? "" : location->name, is_itself ? "" : "/");
    const char *below = search->prefix[0] == '/' ? text_after(glob, search->prefix) : NULL;
    below = below ? below : text_after(glob, real);
    if (!below)
        return error_set(refusal, EINVAL,
                         "the glob is not below %.500s, where the search starts; give its folder as the path",
                         real);
    autofree char *anchored = xformat("./%s", below);
    return glob_add(&search->globs, anchored, refusal);
}

static int search_path(struct search *search, const char *path, const char *glob, struct error *err)
{
    autolocation struct location location = LOCATION_INIT;
    struct stat info;
    if (resolve(search->query->roots, path, RESOLVE_FOLLOW, &location, err) < 0)
        return error_result(err);
    if (fstatat(location.dir, location.name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return error_plain(err, errno);
    if (read_glob(search, glob, &location) < 0)
        return 0;
    if (S_ISDIR(info.st_mode))
        return walk_tree(location.dir, location.name, visit, search) < 0 ? error_plain(err, errno) : 0;
    if (!search->globs.count || glob_matches(&search->globs, location.name))
        search->visit(search, &(struct walk_entry){location.dir, location.name, "", info.st_mode & S_IFMT, 0},
                      path);
    return 0;
}

void search_run(struct search *search, ProtobufCBinaryData path_bytes, ProtobufCBinaryData glob_bytes)
{
    autofree char *path = rpc_text(path_bytes);
    autofree char *glob = rpc_text(glob_bytes);
    if (!path || !glob || path_bytes.len >= PATH_MAX) {
        error_fill(&search->query->refusal, EINVAL, "the path or the glob has a NUL byte, or is too long");
        return;
    }
    autofree char *prefix = search->prefix = prefix_of(path);
    autofree void **results = search->results = xcalloc(PAGE_BYTES / RESULT_FRAMING, sizeof(void *));
    struct error err;
    if (search_path(search, path[0] ? path : ".", glob, &err) < 0)
        search->fail(search, path, &err);
    end_page(search);
    strv_clear(&search->globs);
}
