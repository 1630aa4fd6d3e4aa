/* The plugins to try, each with one value for every option. */
#pragma once

#include "core/config/config.h"

struct candidate {
    char *label; /* the name, and the options that the command line gave */
    struct plugin_config choice;
    bool sized_in_hindsight; /* a fixed pool whose size is left to the simulator */
};

struct candidates {
    struct candidate *items;
    size_t count;
};

struct candidate_request {
    uint32_t kind;
    const struct strv *names;    /* of plugins, or their paths */
    const struct strv *settings; /* [ESTIMATOR.]OPTION=VALUE */
    const struct strv *folders;
    const struct plugin_config *configured; /* gives the options of a plugin of the same file; may be NULL */
    bool sweeps; /* an option may have several values, and each gives a candidate */
};

/* ENODATA means that a required option is missing. Clear them after a failure too. */
int candidates_load(struct candidates *candidates, const struct candidate_request *request,
                    struct error *err);
void candidates_clear(struct candidates *candidates);

/* Adds the parts of `text` between its commas. */
void split_commas(const char *text, struct strv *parts);
