/* Runs a plugin through its contract, in a child process. */
#pragma once

#include <stdatomic.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

enum verdict {
    VERDICT_KEPT,
    VERDICT_BREACHED,
    VERDICT_NOT_CHECKED,
};

enum {
    MOST_FINDINGS = 32
};

struct finding {
    char rule[128];
    enum verdict verdict;
    char detail[1280]; /* what happened and what to do; empty for a rule that was kept */
};

struct findings {
    char kind[16]; /* empty when it did not load */
    struct finding items[MOST_FINDINGS];
    size_t count;

    /* For the parent, to tell what a child was doing when it crashed or hung. */
    size_t current;
    char activity[256];
    _Atomic int64_t timeout;
    _Atomic uint64_t steps;
    bool finished;
    bool misused;
    struct error err;
};

/* `settings` are OPTION=VALUE. NULL when the check could not be made; EINVAL then means a bad setting. */
struct findings *check_plugin(const char *name, const struct strv *folders, const struct strv *settings,
                              struct error *err);
void findings_free(struct findings *findings);
size_t findings_count(const struct findings *findings, enum verdict verdict);
