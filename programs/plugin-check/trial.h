/* What the files of the check share. All of it runs in the child. */
#pragma once

#include "core/plugin/instance.h"
#include "programs/plugin-check/check.h"

struct trial {
    struct findings *findings;
    const struct plugin_config *choice;
    const char *folder; /* empty, and removed afterwards */
};

/* Turns to a rule, which is kept until something says otherwise. */
void trial_rule(struct trial *trial, const char *rule);
/* Says what the plugin is about to be asked, and restarts the wait for it. */
PRINTF(2, 3) void trial_doing(struct trial *trial, const char *format, ...);
/* The first verdict on a rule stays. */
PRINTF(3, 4) void trial_judge(struct trial *trial, enum verdict verdict, const char *format, ...);
/* It is false, so that `return trial_breach(...)` ends a step. */
#define trial_breach(trial, ...) (trial_judge(trial, VERDICT_BREACHED, __VA_ARGS__), false)
#define trial_skip(trial, ...) (trial_judge(trial, VERDICT_NOT_CHECKED, __VA_ARGS__), false)

void check_estimator(struct trial *trial);
void check_allocator(struct trial *trial);
void check_policy(struct trial *trial);
