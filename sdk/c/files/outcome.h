/* What a file call gathers for its caller: entries, the paths that failed, and the reason that it broke off.
 */
#pragma once

#include "sdk/c/internal.h"

enum {
    MOST_PATHS = 1000000
};

struct warmcell_list {
    struct warmcell_entry *entries;
    size_t count;
    size_t capacity;
    bool truncated;
};

struct outcome {
    warmcell_sandbox *sandbox; /* all else may start as zero */
    warmcell_list list;
    struct rpc_status status; /* nothing more is sent once it is not RPC_OK */
    bool guest_is_faithful;   /* it has said so during this call */

    struct warmcell_copy_options copy;
    uint64_t done;
    uint64_t total;
};

/* It is valid until the next is added. */
struct warmcell_entry *outcome_add(struct outcome *outcome, ProtobufCBinaryData path);
void outcome_add_info(struct outcome *outcome, const PROTO(FileInfo) * info);
/* `reason` is NULL for the description of the code. */
void outcome_add_failure(struct outcome *outcome, ProtobufCBinaryData path, int code, const char *reason);
/* Adds a failure, if the result is one or is missing. */
void outcome_note(struct outcome *outcome, ProtobufCBinaryData path, const PROTO(PathResult) * result);

void entry_fail(struct warmcell_entry *entry, int code, const char *reason);
void entry_append(struct warmcell_entry *entry, ProtobufCBinaryData content);

PRINTF(3, 4) void outcome_break(struct outcome *outcome, enum rpc_code code, const char *format, ...);
/* These six return whether the call goes on. */
bool outcome_is_sound(const struct outcome *outcome);
bool outcome_admits(struct outcome *outcome, size_t paths);
/* Asks the guest whether it has FILE_REVISION_FAITHFUL. */
bool outcome_has_faithful_guest(struct outcome *outcome);
/* An older guest would take "~" for a folder's name. `path` may be NULL. */
bool outcome_admits_path(struct outcome *outcome, const char *path);
/* Both their number and each path. */
bool outcome_admits_paths(struct outcome *outcome, const char *const *paths);
/* Takes a stream that has ended, and its status. */
bool outcome_end_stream(struct outcome *outcome, struct rpc_stream *stream);

void outcome_advance(struct outcome *outcome, uint64_t bytes);
/* Returns the call's result. `list` may be NULL. */
int outcome_finish(struct outcome *outcome, warmcell_list **list, struct warmcell_error *error);

/* Copies a caller's struct, as client_copy_sized() does. `theirs` may be NULL. */
bool outcome_take_options(struct outcome *outcome, void *ours, size_t size, const void *theirs,
                          uint32_t known_flags);
