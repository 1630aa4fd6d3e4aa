/* The real `process` allocator, but the first call of one kind fails, hangs, or is answered twice. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <warmcell/allocator.h>

struct saboteur {
    const struct warmcell_host *host;
    const struct warmcell_allocator *calls;
    void *inner;
    bool has_struck;
    warmcell_op again; /* gets more answers at each later call */
};

static int32_t saboteur_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    void *library = dlopen(host->option_string(host, "inner"), RTLD_NOW | RTLD_NODELETE);
    const struct warmcell_plugin *plugin = library ? dlsym(library, "warmcell_plugin_entry") : NULL;
    struct saboteur *saboteur = *self = plugin ? malloc(sizeof *saboteur) : NULL;
    if (!saboteur)
        return -ENOENT;
    *saboteur = (struct saboteur){.host = host, .calls = (const struct warmcell_allocator *)plugin->calls};
    return plugin->calls->open(host, &saboteur->inner, failure);
}

static void saboteur_close(void *self)
{
    struct saboteur *saboteur = self;
    saboteur->calls->common.close(saboteur->inner);
    free(saboteur);
}

static int32_t saboteur_describe(void *self, const struct warmcell_sandbox_settings *settings,
                                 struct warmcell_allocator_info *info, struct warmcell_message *failure)
{
    struct saboteur *saboteur = self;
    int32_t status = saboteur->calls->describe(saboteur->inner, settings, info, failure);
    info->start_timeout = 2500000; /* so that every other deadline is the shortest */
    return status;
}

/* Whether the call is to get no further. */
static bool strikes(struct saboteur *saboteur, warmcell_op op, const char *call)
{
    const struct warmcell_host *host = saboteur->host;
    const char *how = host->option_string(host, "how");
    if (saboteur->again) {
        host->finished(host, saboteur->again, -EIO, "another answer", NULL);
        host->finished(host, saboteur->again, 0, NULL, NULL);
    }
    if (saboteur->has_struck || strcmp(host->option_string(host, "call"), call) != 0)
        return false;
    saboteur->has_struck = true;
    host->log(host, WARMCELL_LOG_INFO, "struck");
    if (strcmp(how, "failed") == 0)
        host->finished(host, op, -EIO, "as the test asked", NULL);
    if (strcmp(how, "twice") == 0)
        saboteur->again = op;
    return !saboteur->again;
}

static int32_t saboteur_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec)
{
    struct saboteur *saboteur = self;
    return strikes(self, op, "create") ? 0 : saboteur->calls->create(saboteur->inner, op, spec);
}

static int32_t saboteur_destroy(void *self, warmcell_op op, const char *id)
{
    struct saboteur *saboteur = self;
    return strikes(self, op, "destroy") ? 0 : saboteur->calls->destroy(saboteur->inner, op, id);
}

static int32_t saboteur_list(void *self, warmcell_op op)
{
    struct saboteur *saboteur = self;
    return strikes(self, op, "list") ? 0 : saboteur->calls->list(saboteur->inner, op);
}

static int32_t saboteur_adopt(void *self, warmcell_op op, const char *id)
{
    struct saboteur *saboteur = self;
    return strikes(self, op, "adopt") ? 0 : saboteur->calls->adopt(saboteur->inner, op, id);
}

static const struct warmcell_option options[] = {
    {.name = "inner", .type = WARMCELL_OPTION_STRING, .flags = WARMCELL_OPTION_REQUIRED},
    {.name = "call", .type = WARMCELL_OPTION_STRING, .default_value = ""},
    {.name = "how", .type = WARMCELL_OPTION_STRING, .default_value = "failed", .help = "or hung, or twice"},
    {.name = "bwrap", .type = WARMCELL_OPTION_STRING, .default_value = "bwrap"},
    {.name = "first_id", .type = WARMCELL_OPTION_INTEGER, .default_value = "2000000000"},
    {0},
};

static const struct warmcell_allocator calls = {
    .common = {.size = sizeof calls, .open = saboteur_open, .close = saboteur_close},
    .describe = saboteur_describe,
    .create = saboteur_create,
    .destroy = saboteur_destroy,
    .list = saboteur_list,
    .adopt = saboteur_adopt,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "saboteur",
    .version = "1",
    .calls = &calls.common,
    .options = options,
};
