/* Lazy commit: the variables and the directory that commands start with.
 *
 * Commands start from the base, which is shared and never changed. What a script changes goes into the
 * overlay, each key stamped with the command's sequence, unless a higher stamp holds that key. When a command
 * of another group arrives, a new base is made with the overlay applied. */
#pragma once

#include "lib/rpc/methods.h"
#include "programs/guest/settings.h"

struct base {

    struct strv pairs;
    char *directory;
};

struct environment {
    const struct settings *settings;
    struct base base;
    char *group; /* of the latest command; NULL for a group of its own */

    /* The base with the overlay applied: one entry for each key, with its stamp. A key that is unset keeps
     * its entry for as long as a command with a lower sequence could still set it. */
    void *variables;
    size_t count; /* of those that are set */
    size_t size;
    char *directory;
    uint64_t directory_stamp;
    bool has_overlay; /* so it differs from the base */
};

void environment_init(struct environment *environment, const struct settings *settings);
void environment_clear(struct environment *environment);

/* A command arrives. `group` is empty for one of its own. `alone` says that no other is running. The base is
 * valid until the next one arrives. */
const struct base *environment_enter(struct environment *environment, const char *group, bool alone);

/* Adds a client's KEY=VALUE pairs to `pairs`. E2BIG past a limit. */
int environment_read_pairs(const struct environment *environment, const ProtobufCBinaryData *bytes,
                           size_t count, struct strv *pairs, struct error *err);
/* Makes `result` a copy of `base` with `pairs` set in it. E2BIG past a limit. */
int environment_with(const struct environment *environment, const struct base *base, const struct strv *pairs,
                     struct strv *result, struct error *err);

/* Commits how `after` differs from `before`, all of it or none. `directory` is empty if it has not changed.
 */
int environment_commit(struct environment *environment, uint64_t sequence, const struct strv *before,
                       const char *const *after, const char *directory, struct error *err);
/* Sets pairs as a command would that came after `sequence`, and had a group of its own. */
int environment_set(struct environment *environment, uint64_t sequence, const struct strv *pairs,
                    struct error *err);
