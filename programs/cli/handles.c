#include "programs/cli/handles.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/base/random.h"
#include "lib/base/text.h"

static char *handles_folder(void)
{
    const char *named = secure_getenv("WARMCELL_HOME");
    autofree char *home = text_is_empty(named) ? place_runtime_folder() : path_absolute(named);
    return path_join(home, "handles");
}

static char *handle_path(const char *id)
{
    autofree char *folder = handles_folder();
    return xformat("%s/%s.json", folder, id);
}

int handles_prepare(struct error *err)
{
    autofree char *folder = handles_folder();
    autofree char *home = path_parent(folder);
    /* Root's is also the folder of the system's socket, which other users must be able to reach. */
    mode_t mode = strcmp(home, SYSTEM_RUNTIME_FOLDER) == 0 ? 0755 : 0700;
    if (make_folders(home, mode, err) < 0 || make_folders(folder, 0700, err) < 0 ||
        place_check_own(folder, err) < 0)
        return error_wrap(err, "cannot keep handles (WARMCELL_HOME says where)");
    return 0;
}

int handle_save(const warmcell_sandbox *sandbox, struct error *err)
{
    autofree char *path = handle_path(warmcell_sandbox_id(sandbox));
    char *handle = warmcell_sandbox_handle(sandbox);
    int result = handle ? replace_file(path, handle, strlen(handle), 0600, err)
                        : error_set(err, EILSEQ, "cannot make a handle: the path of a socket is not UTF-8");
    free_secret(handle);
    return result;
}

void handle_remove(const char *id)
{
    autofree char *path = handle_path(id);
    if (is_sandbox_id(id))
        unlink(path);
}

static int fail(struct warmcell_error *error, int code, const struct error *err)
{
    *error = (struct warmcell_error){.code = code};
    snprintf(error->message, sizeof error->message, "%s", err->text);
    return code;
}

int handle_open(const char *id, uint32_t flags, warmcell_sandbox **sandbox, struct warmcell_error *error)
{
    autofree char *folder = handles_folder();
    autofree char *path = handle_path(id);
    struct error err;
    if (!is_sandbox_id(id) || (access(path, F_OK) < 0 && errno == ENOENT)) {
        error_fill(&err, ENOENT,
                   "there is no handle for sandbox \"%s\" in %s; `warmcell claim` makes one, and `release` "
                   "removes it",
                   id, folder);
        return fail(error, WARMCELL_ERROR_NOT_FOUND, &err);
    }
    /* A handle that another user planted would lead our commands and secrets to a guest of theirs. */
    if (place_check_own(folder, &err) < 0)
        return fail(error, WARMCELL_ERROR_DENIED, &err);
    char *handle = read_file(path, 1 << 16, NULL);
    if (!handle) {
        error_fill_errno(&err, "cannot read %s", path);
        return fail(error, WARMCELL_ERROR_OTHER, &err);
    }

    int code = warmcell_connect(handle, flags, sandbox, error);
    free_secret(handle);
    if (!code)
        return 0;
    error_fill(&err, EINVAL, "%s: %s", path, error->message);
    return fail(error, code, &err);
}

void sandbox_close_at(warmcell_sandbox **sandbox)
{
    warmcell_sandbox_close(*sandbox);
}

void manager_close_at(warmcell_manager **manager)
{
    warmcell_manager_close(*manager);
}
