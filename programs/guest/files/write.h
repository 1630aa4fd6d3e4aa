/* Writing files, folders and links. These block, and run with the command user's rights. An error does not
 * name the path. */
#pragma once

#include "lib/base/sparse.h"
#include "lib/rpc/methods.h"
#include "programs/guest/files/resolve.h"

enum {
    TEMPORARY_NAME_SIZE = 48
};

void temporary_name(char name[static TEMPORARY_NAME_SIZE]);

/* A file's new content, under a temporary name until it is whole. */
struct draft {
    int fd; /* -1 when there is no draft */
    char name[TEMPORARY_NAME_SIZE];
    mode_t mode;
    bool replaces;
    bool has_mtime;
    bool is_sparse;
    int64_t mtime;
    struct sparse_end end;
};

/* All of these take the `location` that draft_begin() filled in, and discard the draft when they fail. */
int draft_begin(struct draft *draft, const struct roots *roots, const PROTO(FileWrite) * file,
                struct location *location, struct error *err);
int draft_append(struct draft *draft, const struct location *location, uint64_t hole,
                 ProtobufCBinaryData content, struct error *err);
int draft_publish(struct draft *draft, const struct location *location, struct error *err);
void draft_discard(struct draft *draft, const struct location *location);

/* What one entry of a batch leaves for the next. */
struct writing {
    struct location location;
    unsigned new_in_a_row;
};

/* One entry of a batch, of any type. */
int write_entry(const struct roots *roots, const PROTO(FileWrite) * file, struct writing *writing,
                struct error *err);
