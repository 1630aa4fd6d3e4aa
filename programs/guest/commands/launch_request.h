/* What to run, and how the server turns that into a job. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "programs/guest/commands/job.h"

/* It borrows all that it points to. */
struct launch_request {
    const char *directory;
    const char *fallback; /* may be NULL */
    const char *program;  /* sought on the PATH of `env` unless it has a slash */
    const struct strv *argv;
    const struct strv *env;
    uint32_t flags;
    int descriptors[JOB_DESCRIPTORS - JOB_STDIN]; /* the command's 0, 1, 2 and so on */
    size_t descriptor_count;
};

/* Fills in the job, and returns its strings. */
NEVER_NULL char *launch_request_pack(const struct launch_request *request, struct job *job);

/* A memfd that nobody can open again, or -1 with errno. */
int job_memory(const void *data, size_t size);
