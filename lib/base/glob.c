#include "lib/base/glob.h"

#include <limits.h>
#include <string.h>

#include "lib/base/glob_name.h"
#include "lib/base/text.h"

enum {
    MOST_PATTERNS = 4096
};

/* The next ',' or '}' that is not in braces of its own, or NULL. */
static const char *end_of_choice(const char *at)
{
    for (int depth = 0; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (!depth && (*at == ',' || *at == '}'))
            return at;
        else
            depth += (*at == '{') - (*at == '}');
    }
    return NULL;
}

/* The first braces that hold a comma. Others are plain text. */
static const char *find_braces(const char *at, const char **close)
{
    for (; *at; at++) {
        if (*at == '\\' && at[1]) {
            at++;
            continue;
        }
        *close = *at == '{' ? end_of_choice(at + 1) : NULL;
        if (!*close || **close != ',')
            continue;
        while (*close && **close == ',')
            *close = end_of_choice(*close + 1);
        if (*close)
            return at;
    }
    return NULL;
}

int glob_add(struct strv *patterns, const char *glob, struct error *err)
{
    if (patterns->count == MOST_PATTERNS || strlen(glob) >= PATH_MAX)
        return error_set(err, E2BIG, "globs are limited to %d bytes each, and %d alternatives", PATH_MAX,
                         MOST_PATTERNS);
    const char *close = NULL;
    const char *open = find_braces(glob, &close);
    if (!open) {
        size_t length = strlen(glob);
        while (length > 1 && glob[length - 1] == '/')
            length--;
        strv_addf(patterns, "%.*s", (int)length, glob);
        return glob_check_classes(glob, err);
    }
    for (const char *choice = open + 1, *end = NULL; choice <= close && (end = end_of_choice(choice));
         choice = end + 1) {
        autofree char *one =
            xformat("%.*s%.*s%s", (int)(open - glob), glob, (int)(end - choice), choice, close + 1);
        if (glob_add(patterns, one, err) < 0)
            return error_result(err);
    }
    return 0;
}

static const char *next_name(const char *path)
{
    path += strcspn(path, "/");
    return path + strspn(path, "/");
}

static bool is_any_depth(const char *pattern)
{
    return pattern[0] == '*' && pattern[1] == '*' && (pattern[2] == '/' || !pattern[2]);
}

/* After a mismatch only the latest ** takes one more name, so the time is never exponential. */
static bool matches_path(const char *pattern, const char *path)
{
    const char *after_stars = NULL;
    const char *resume = NULL;
    while (*path) {
        if (is_any_depth(pattern)) {
            pattern = after_stars = next_name(pattern);
            resume = path;
        } else if (*pattern && glob_name_matches(pattern, path)) {
            pattern = next_name(pattern);
            path = next_name(path);
        } else if (after_stars) {
            pattern = after_stars;
            path = resume = next_name(resume);
        } else {
            return false;
        }
    }
    return !*pattern;
}

bool glob_matches(const struct strv *patterns, const char *path)
{
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        const char *anchored = pattern[0] == '/'           ? pattern + 1
                               : text_after(pattern, "./") ? pattern + 2
                                                           : pattern;
        if (strchr(pattern, '/') ? matches_path(anchored, path)
                                 : glob_name_matches(pattern, slash ? slash + 1 : path))
            return true;
    }
    return false;
}
