/* File calls on what the caller holds in memory. */
#include <string.h>
#include <sys/param.h>

#include "client/writer.h"

enum {
    MOST_PATHS = 1000000
};

int warmcell_write_files(warmcell_sandbox *sandbox, const struct warmcell_file *files, size_t count,
                         struct warmcell_error *error)
{
    if (count > MOST_PATHS)
        return client_fail(error, WARMCELL_ERROR_LIMIT, "one call is limited to 1,000,000 paths");
    autofree struct warmcell_file *ours = xcalloc(count, sizeof *ours);
    for (size_t i = 0; i < count; i++) {
        int code = client_copy_sized(&ours[i], sizeof *ours, (const char *)files + i * files->size,
                                     WARMCELL_SET_MODE, error);
        if (code)
            return code;
        if (!ours[i].path || (ours[i].length && !ours[i].content))
            return client_fail(error, WARMCELL_ERROR_INVALID,
                               "file %zu has no path, or a length but no content", i);
    }

    struct writer writer = {.sandbox = sandbox};
    for (size_t i = 0; i < count; i++)
        writer_add(&writer, &ours[i]);
    return writer_finish(&writer, error);
}

int warmcell_stat(warmcell_sandbox *sandbox, const char *path, uint32_t flags,
                  struct warmcell_file_info *info, struct warmcell_error *error)
{
    PROTO(StatRequest) request = PROTO_INIT(STAT_REQUEST);
    request.path = rpc_bytes(path);
    request.follow = !!(flags & WARMCELL_FOLLOW);
    struct rpc_status status;
    automessage PROTO(StatResponse) *response =
        rpc_unary(sandbox->channel, &RPC_STAT, &request, NEVER, &status);
    if (!response)
        return client_guest_failure(sandbox, &status, error);
    if (!response->info) {
        client_error(error, WARMCELL_ERROR_FILE, "%s: %s", path,
                     response->error ? response->error->message : "the guest gave no result");
        if (error)
            error->os_error = response->error ? response->error->code : EPROTO;
        return WARMCELL_ERROR_FILE;
    }

    const struct warmcell_file_info ours = {.size = info->size,
                                            .type = response->info->type,
                                            .mode = response->info->mode,
                                            .length = response->info->size,
                                            .mtime = response->info->mtime_ns / 1000};
    memcpy(info, &ours, MIN(info->size, sizeof ours));
    return 0;
}
