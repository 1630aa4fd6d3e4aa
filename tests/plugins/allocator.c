/* An allocator whose starts go wrong. Its table is an older, shorter one: what lies past its size must never
 * be called. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <warmcell/allocator.h>

static int32_t faulty_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    *self = (void *)host;
    return 0;
}

static int32_t faulty_describe(void *self, const struct warmcell_sandbox_settings *settings,
                               struct warmcell_allocator_info *info, struct warmcell_message *failure)
{
    (void)self, (void)settings, (void)failure;
    info->isolation = WARMCELL_ISOLATION_VM;
    info->attachments = WARMCELL_ATTACHMENT_NONE;
    info->start_timeout = 200000;
    return 0;
}

static int32_t faulty_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec)
{
    (void)spec;
    const struct warmcell_host *host = self;
    const char *mode = host->option_string(host, "create");
    if (strcmp(mode, "refuse") == 0)
        return -ENOSPC;
    if (strcmp(mode, "no-result") == 0)
        host->finished(host, op, 0, NULL, NULL);
    if (strcmp(mode, "twice") == 0) {
        host->finished(host, op, -EIO, "the first answer\nforged line", NULL);
        host->finished(host, op, -EIO, "the second answer", NULL);
    }
    return 0;
}

static int32_t faulty_destroy(void *self, warmcell_op op, const char *id)
{
    (void)id;
    const struct warmcell_host *host = self;
    host->finished(host, op, 0, NULL, NULL);
    return 0;
}

static int32_t past_the_end(void *self, warmcell_op op)
{
    (void)self, (void)op;
    abort();
}

static const struct warmcell_option options[] = {
    {.name = "create",
     .type = WARMCELL_OPTION_STRING,
     .flags = WARMCELL_OPTION_REQUIRED,
     .help = "how it goes wrong"},
    {0},
};

static const struct warmcell_allocator calls = {
    .common = {.size = offsetof(struct warmcell_allocator, list), .open = faulty_open},
    .describe = faulty_describe,
    .create = faulty_create,
    .destroy = faulty_destroy,
    .list = past_the_end,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "faulty",
    .version = "1",
    .calls = &calls.common,
    .options = options,
};
