/* What `ls`, `find` and `grep` share: one search, and how its results are printed. */
#pragma once

#include "programs/cli/command.h"
#include "sdk/c/warmcell.h"

struct listing {
    struct warmcell_search search; /* with a pattern, it is a grep */
    const char *limit;
    const char *unused;
    bool json;
    bool is_long;
    bool names_only;
};

#define LISTING_INIT \
    { \
        .search.size = sizeof(struct warmcell_search) \
    }
#define LISTING_FLAGS(listing) \
    {"--limit", "N", "the most results to give", .text = &(listing)->limit}, FLAG_JSON(&(listing)->json), \
        FLAG_NO_MANAGER(&(listing)->unused)
#define FLAG_LONG(listing) \
    { \
        "-l", NULL, "show the type, mode, size and time too", .toggle = &(listing)->is_long \
    }

/* Returns the status to exit with. */
int listing_run(const struct command *self, const char *id, struct listing *listing);

/* Returns how many there were. */
size_t listing_log_failures(const warmcell_list *list);

void list_free_at(warmcell_list **list);
#define autolist __attribute__((cleanup(list_free_at)))
