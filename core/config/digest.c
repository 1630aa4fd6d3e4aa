#include "core/config/digest.h"

#include "lib/base/hash.h"

static uint64_t digest(uint64_t seed, const config_setting_t *setting)
{
    int type = setting ? config_setting_type(setting) : CONFIG_TYPE_NONE;
    seed = hash_bytes(seed, &type, sizeof type);
    if (type == CONFIG_TYPE_NONE)
        return seed;
    if (type == CONFIG_TYPE_STRING)
        return hash_text(seed, config_setting_get_string(setting));
    if (type == CONFIG_TYPE_FLOAT)
        return hash_bytes(seed, &(double){config_setting_get_float(setting)}, sizeof(double));
    if (type == CONFIG_TYPE_BOOL)
        return hash_bytes(seed, &(int){config_setting_get_bool(setting)}, sizeof(int));
    if (!config_setting_is_aggregate(setting))
        return hash_bytes(seed, &(long long){config_setting_get_int64(setting)}, sizeof(long long));

    uint64_t members = 0;
    for (unsigned i = 0; i < (unsigned)config_setting_length(setting); i++) {
        const config_setting_t *member = config_setting_get_elem(setting, i);
        if (type == CONFIG_TYPE_GROUP)
            members += hash_mix(digest(hash_text(HASH_START, config_setting_name(member)), member));
        else
            members = digest(members, member);
    }
    return hash_bytes(seed, &members, sizeof members);
}

uint64_t digest_members(uint64_t seed, const config_setting_t *group, const char *const *names)
{
    for (; *names; names++)
        seed = digest(seed, config_setting_get_member(group, *names));
    return seed;
}
