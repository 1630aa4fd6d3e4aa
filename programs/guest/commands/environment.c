#include "programs/guest/commands/environment.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/text.h"
#include "lib/base/tree.h"

#include "programs/guest/boot/etc.h"

enum {
    LONGEST_VARIABLE = (128 << 10) - 1, /* Linux's limit */
    MOST_VARIABLES = 10000,
};

/* Text is UTF-8. LANG would say so too, but makes most programs open a dozen files as they start, which takes
 * milliseconds under gVisor. */
#define DEFAULT_LOCALE "LC_CTYPE=C.UTF-8"

struct variable {
    uint64_t stamp;
    char text[]; /* a change: KEY=VALUE, or KEY alone when it is unset */
};

static int by_key(const void *left, const void *right)
{
    size_t a = strcspn(left, "=");
    size_t b = strcspn(right, "=");
    int order = memcmp(left, right, MIN(a, b));
    return order ? order : (a > b) - (a < b);
}

static size_t size_of(const char *change)
{
    return change && strchr(change, '=') ? strlen(change) + 1 : 0;
}

static void forget(struct environment *environment, char *text)
{
    environment->size -= size_of(text);
    environment->count -= size_of(text) > 0;
    tree_remove(&environment->variables, text, by_key);
    free(CONTAINER_OF(text, struct variable, text));
}

static void store(struct environment *environment, const char *change, uint64_t stamp)
{
    char *old = tree_find(&environment->variables, change, by_key);
    if (old)
        forget(environment, old);
    struct variable *variable = xmalloc(sizeof *variable + strlen(change) + 1);
    variable->stamp = stamp;
    stpcpy(variable->text, change);
    tree_add(&environment->variables, variable->text, by_key);
    environment->size += size_of(change);
    environment->count += size_of(change) > 0;
    environment->has_overlay = true;
}

void environment_init(struct environment *environment, const struct settings *settings)
{
    static const char *const defaults[] = {
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", DEFAULT_LOCALE,
        "USER=" COMMAND_USER, "LOGNAME=" COMMAND_USER};
    *environment =
        (struct environment){.settings = settings, .directory = xstrdup(settings->file_roots.items[0])};
    for (size_t i = 0; i < ARRAY_SIZE(defaults); i++)
        store(environment, defaults[i], 0);
    for (size_t i = 0; i < settings->env.count; i++)
        store(environment, settings->env.items[i], 0);
}

void environment_clear(struct environment *environment)
{
    for (char *text = NULL; (text = tree_any(&environment->variables));)
        forget(environment, text);
    strv_clear(&environment->base.pairs);
    free(environment->base.directory);
    free(environment->group);
    free(environment->directory);
}

struct sorting {
    struct strv *set;
    struct strv unset;
};

static void sort_out(const void *node, VISIT visit, void *context)
{
    struct sorting *sorting = context;
    const char *text = *(const char *const *)node;
    if (visit == postorder || visit == leaf)
        strv_add(strchr(text, '=') ? sorting->set : &sorting->unset, text);
}

static void apply_overlay(struct environment *environment, bool alone)
{
    struct base *base = &environment->base;
    strv_clear(&base->pairs);
    free(base->directory);
    base->directory = xstrdup(environment->directory);
    struct sorting sorting = {.set = &base->pairs};
    twalk_r(environment->variables, sort_out, &sorting);
    for (size_t i = 0; alone && i < sorting.unset.count; i++)
        forget(environment, tree_find(&environment->variables, sorting.unset.items[i], by_key));
    strv_clear(&sorting.unset);
    environment->has_overlay = false;
}

const struct base *environment_enter(struct environment *environment, const char *group, bool alone)
{
    if (!environment->group || strcmp(environment->group, group) != 0) {
        if (environment->has_overlay)
            apply_overlay(environment, alone);
        free(environment->group);
        environment->group = group[0] ? xstrdup(group) : NULL;
    }
    return &environment->base;
}

/* Values are secrets, so no message shows one. */
static int check_variable(const char *change, struct error *err)
{
    if (strlen(change) <= LONGEST_VARIABLE)
        return 0;
    return error_set(err, E2BIG, "variable %.*s passes Linux's limit of 128 KiB",
                     (int)MIN(strcspn(change, "="), 100), change);
}

static int check_total(const struct environment *environment, size_t count, size_t size, struct error *err)
{
    uint64_t limit = environment->settings->max_env;
    if (count > MOST_VARIABLES)
        return error_set(err, E2BIG, "the environment is limited to %d variables", MOST_VARIABLES);
    return size > limit ? error_set(err, E2BIG, "the environment is limited to %s", limit_text(limit).text)
                        : 0;
}

int environment_read_pairs(const struct environment *environment, const ProtobufCBinaryData *bytes,
                           size_t count, struct strv *pairs, struct error *err)
{
    if (check_total(environment, count, 0, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < count; i++) {
        autofree char *pair = rpc_text(bytes[i]);
        if (!pair || !text_is_pair(pair))
            return error_set(err, EINVAL, "variable %zu is not KEY=VALUE, or has a NUL byte", i + 1);
        if (check_variable(pair, err) < 0)
            return error_result(err);
        strv_set_pair(pairs, pair);
    }
    return 0;
}

int environment_with(const struct environment *environment, const struct base *base, const struct strv *pairs,
                     struct strv *result, struct error *err)
{
    strv_extend(result, strv_items(&base->pairs));
    for (size_t i = 0; i < pairs->count; i++)
        strv_set_pair(result, pairs->items[i]);
    size_t size = 0;
    for (size_t i = 0; i < result->count; i++)
        size += size_of(result->items[i]);
    return check_total(environment, result->count, size, err);
}

static bool is_held(const char *old, uint64_t stamp)
{
    return old && CONTAINER_OF(old, struct variable, text)->stamp > stamp;
}

/* No key is in `changes` twice. */
static int write_overlay(struct environment *environment, const struct strv *changes, uint64_t stamp,
                         struct error *err)
{
    size_t count = environment->count;
    size_t size = environment->size;
    for (const char *const *change = strv_items(changes); *change; change++) {
        const char *old = tree_find(&environment->variables, *change, by_key);
        if (is_held(old, stamp))
            continue;
        if (check_variable(*change, err) < 0)
            return error_result(err);
        size += size_of(*change) - size_of(old);
        count += (size_t)(size_of(*change) > 0) - (size_of(old) > 0);
    }
    if (changes->count && check_total(environment, count, size, err) < 0)
        return error_result(err);

    for (const char *const *change = strv_items(changes); *change; change++)
        if (!is_held(tree_find(&environment->variables, *change, by_key), stamp))
            store(environment, *change, stamp);
    return 0;
}

/* What a shell sets or unsets by itself. With SHELLOPTS, one script's `set -e` would reach the next. */
static bool is_shells_own(const char *pair)
{
    static const char *const keys[] = {"_",
                                       "SHLVL",
                                       "PWD",
                                       "OLDPWD",
                                       "PS1",
                                       "PS2",
                                       "IFS",
                                       "OPTIND",
                                       "OPTERR",
                                       "PPID",
                                       "RANDOM",
                                       "SECONDS",
                                       "LINENO",
                                       "SHELLOPTS",
                                       "BASHOPTS",
                                       "BASHPID",
                                       "BASH_EXECUTION_STRING"};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (by_key(keys[i], pair) == 0)
            return true;
    return text_after(pair, "BASH_FUNC_") || text_after(pair, "_wc_");
}

/* sh drops a variable whose key is no name, which is not the script's doing. */
static bool has_name(const char *pair)
{
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return pair[strspn(pair, letters)] == '=' && pair[0] != '=' && !strspn(pair, "0123456789");
}

static void find_changes(const struct strv *before, const char *const *after, struct strv *changes)
{
    void *old = NULL;
    void *new = NULL;
    for (size_t i = 0; i < before->count; i++)
        tree_add(&old, before->items[i], by_key);
    for (; *after; after++) {
        if (!has_name(*after) || tree_find(&new, *after, by_key))
            continue;
        tree_add(&new, *after, by_key);
        const char *was = tree_find(&old, *after, by_key);
        if ((!was || strcmp(was, *after) != 0) && !is_shells_own(*after))
            strv_add(changes, *after);
    }
    for (const char *const *pair = strv_items(before); *pair; pair++)
        if (!tree_find(&new, *pair, by_key) && has_name(*pair) && !is_shells_own(*pair))
            strv_addf(changes, "%.*s", (int)strcspn(*pair, "="), *pair);
    tree_clear(&old);
    tree_clear(&new);
}

/* Commands have the even stamps, which leaves room for environment_set() between them. */
int environment_commit(struct environment *environment, uint64_t sequence, const struct strv *before,
                       const char *const *after, const char *directory, struct error *err)
{
    autostrv struct strv changes = {0};
    find_changes(before, after, &changes);
    if (strlen(directory) >= PATH_MAX)
        return error_set(err, E2BIG, "the path of the directory passes Linux's limit of %d bytes", PATH_MAX);
    if (write_overlay(environment, &changes, 2 * sequence, err) < 0)
        return error_result(err);
    if (directory[0] == '/' && environment->directory_stamp < 2 * sequence) {
        free(environment->directory);
        environment->directory = xstrdup(directory);
        environment->directory_stamp = 2 * sequence;
        environment->has_overlay = true;
    }
    return 0;
}

int environment_set(struct environment *environment, uint64_t sequence, const struct strv *pairs,
                    struct error *err)
{
    free(TAKE(environment->group));
    return write_overlay(environment, pairs, 2 * sequence + 1, err);
}
