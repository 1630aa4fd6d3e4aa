/* Reading takes two steps: ask the guest for a plan, then run it. */
#pragma once

#include "sdk/c/files/pipeline.h"

/* What the plan says of one path. Like all from a guest, none of it is trusted. */
struct planned {
    const PROTO(FileInfo) * info;
    char *path;   /* of `info`, with no NUL inside */
    void *target; /* the caller's; a file is read only if it is set */
};

struct part {
    uint64_t hole; /* so many zeros come before the data; only with `takes_holes` */
    ProtobufCBinaryData data;
    bool is_last;
};

struct reader {
    struct outcome *outcome;
    const char *tree; /* or NULL, for paths */
    /* Gets a file in order, one part or several, and no other file in between. False stops that file. */
    bool (*content)(void *context, const struct planned *file, struct part part);
    /* In place of the last part. */
    void (*failed)(void *context, const struct planned *file, int code, const char *reason);
    void *context;
    bool takes_holes;

    /* These start as zero. */
    PROTO(GetReadFilesPlanResponse) * *steps;
    size_t step_count;
    struct planned *entries; /* those of each step in turn */
    size_t count;
};

/* Adds the plan for these paths, or for the tree. */
void reader_plan(struct reader *reader, ProtobufCBinaryData *paths, size_t count);
void reader_run(struct reader *reader);
void reader_clear(struct reader *reader);
/* The path in the sandbox. */
char *reader_remote_path(const struct reader *reader, const struct planned *entry);
