/* What ListFiles and Grep share: a walk that a glob filters, and sorted results up to a limit, in pages. */
#pragma once

#include "lib/base/walk.h"
#include "programs/guest/files/task.h"

struct search {
    struct query *query;
    bool recursive;
    size_t limit;
    /* For each entry that the glob matches, and each error. `path` is what the client is to see. */
    void (*visit)(struct search *search, const struct walk_entry *entry, const char *path);
    void (*fail)(struct search *search, const char *path, const struct error *err);
    /* Makes a response of results. */
    const void *(*page)(struct search *search, void *results, size_t count);

    /* These start as zero. */
    struct strv globs;
    char *prefix;
    void **results;
    size_t in_page;
    size_t page_bytes;
    size_t count;
    bool truncated;
};

void search_run(struct search *search, ProtobufCBinaryData path, ProtobufCBinaryData glob);
/* `bytes` is about its size on the wire. */
void search_add(struct search *search, void *result, size_t bytes);
bool search_is_over(const struct search *search);
