#include "guest/commands/environment.h"

#include <string.h>

#include "base/text.h"
#include "guest/boot/etc.h"

enum {
    LONGEST_VARIABLE = (128 << 10) - 1, /* Linux's limit */
    LARGEST_ENVIRONMENT = 1 << 20,
    MOST_VARIABLES = 10000,
};

void environment_init(struct strv *env, const struct settings *settings)
{
    STRV_ADD(env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", DEFAULT_LOCALE,
             "USER=" COMMAND_USER, "LOGNAME=" COMMAND_USER);
    for (size_t i = 0; i < settings->env.count; i++)
        strv_set_pair(env, settings->env.items[i]);
}

/* Values are secrets, so no message shows one. */
int environment_with(const struct strv *base, const ProtobufCBinaryData *pairs, size_t count,
                     struct strv *result, struct error *err)
{
    strv_extend(result, strv_items(base));
    for (size_t i = 0; i < count; i++) {
        autofree char *pair = rpc_text(pairs[i]);
        if (!pair || !text_is_pair(pair))
            return error_set(err, EINVAL, "variable %zu is not KEY=VALUE, or has a NUL byte", i + 1);
        if (pairs[i].len > LONGEST_VARIABLE)
            return error_set(err, E2BIG, "variable %.*s passes Linux's limit of 128 KiB",
                             (int)strcspn(pair, "="), pair);
        strv_set_pair(result, pair);
        if (result->count > MOST_VARIABLES || i >= MOST_VARIABLES)
            return error_set(err, E2BIG, "the environment is limited to %d variables", MOST_VARIABLES);
    }

    size_t size = 0;
    for (size_t i = 0; i < result->count; i++)
        size += strlen(result->items[i]) + 1;
    return size > LARGEST_ENVIRONMENT ? error_set(err, E2BIG, "the environment is limited to 1 MB") : 0;
}
