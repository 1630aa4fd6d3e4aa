#include "core/config/access.h"

#include <grp.h>
#include <pwd.h>

#include "core/config/group.h"

static const struct warmcell_option schema[] = {
    {.name = "users", .type = WARMCELL_OPTION_STRINGS},
    {.name = "groups", .type = WARMCELL_OPTION_STRINGS},
    {.name = "certificates", .type = WARMCELL_OPTION_STRINGS},
    {.name = "max_leases", .type = WARMCELL_OPTION_INTEGER, .minimum = 1, .maximum = 1e6},
    {0},
};

static bool find_id(const char *name, bool is_group, id_t *id)
{
    const struct passwd *user = is_group ? NULL : getpwnam(name);
    const struct group *group = is_group ? getgrnam(name) : NULL;
    if (user || group) {
        *id = user ? user->pw_uid : group->gr_gid;
        return true;
    }
    char *end = NULL;
    unsigned long long number = strtoull(name, &end, 10);
    *id = (id_t)number;
    return name[0] >= '0' && name[0] <= '9' && !*end && number < UINT32_MAX;
}

static int read_ids(struct id_list *ids, const struct place *place, const config_setting_t *group,
                    const struct option_value *names)
{
    const char *setting = names->option->name;
    bool is_group = strcmp(setting, "groups") == 0;
    ids->items = xcalloc(names->strings.count, sizeof *ids->items);
    for (const char *const *name = strv_items(&names->strings); *name; name++)
        if (!find_id(*name, is_group, &ids->items[ids->count++]))
            return place_refuse(place, group_line_of(group, setting), "%s: this host has no %s \"%s\"",
                                setting, is_group ? "group" : "user", *name);
    return 0;
}

static bool names_nobody(const struct access_entry *entry)
{
    return !entry->users.count && !entry->groups.count && !entry->certificates.count;
}

static int read_entry(struct access_entry *entry, const struct place *place, const config_setting_t *group)
{
    autooptions struct options values = {0};
    if (!config_setting_is_group(group))
        return place_refuse(place, group,
                            "access is a group, like { users = [ \"alice\" ]; }, or a list of groups");
    if (group_read(place, group, &(struct group_rules){.label = "access has no setting", .schema = schema},
                   &values) < 0)
        return error_result(place->err);
    const struct option_value *users = options_get(&values, "users");
    const struct option_value *groups = options_get(&values, "groups");
    const struct option_value *certificates = options_get(&values, "certificates");
    if (read_ids(&entry->users, place, group, users) < 0 ||
        read_ids(&entry->groups, place, group, groups) < 0)
        return error_result(place->err);
    strv_extend(&entry->certificates, strv_items(&certificates->strings));
    entry->max_leases = (uint32_t)options_get(&values, "max_leases")->integer;

    /* Else a list that was emptied would open the pool. */
    if (names_nobody(entry) && (users->given || groups->given || certificates->given))
        return place_refuse(place, group,
                            "access: its lists name nobody; for operators alone, write users = [ \"root\" ]");
    return 0;
}

int access_config_read(struct access_config *access, const struct place *place,
                       const config_setting_t *setting)
{
    if (!setting)
        return 0;
    bool is_list = config_setting_is_list(setting) && config_setting_length(setting) > 0;
    unsigned count = is_list ? (unsigned)config_setting_length(setting) : 1;
    access->entries = xcalloc(count, sizeof *access->entries);
    for (unsigned i = 0; i < count; i++)
        if (read_entry(&access->entries[access->count++], place,
                       is_list ? config_setting_get_elem(setting, i) : setting) < 0)
            return error_result(place->err);
    return 0;
}

void access_config_clear(struct access_config *access)
{
    for (size_t i = 0; i < access->count; i++) {
        free(access->entries[i].users.items);
        free(access->entries[i].groups.items);
        strv_clear(&access->entries[i].certificates);
    }
    free(access->entries);
}

bool id_list_has(const struct id_list *list, id_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == id)
            return true;
    return false;
}

static bool fits(const struct access_entry *entry, const struct credentials *who)
{
    if (names_nobody(entry))
        return who->is_default;
    if (who->certificate)
        return strv_contains(&entry->certificates, who->certificate);
    for (size_t i = 0; i < entry->groups.count; i++)
        if (id_list_has(&who->groups, entry->groups.items[i]))
            return true;
    return id_list_has(&entry->users, who->uid);
}

const struct access_entry *access_find(const struct access_config *access, const struct credentials *who)
{
    static const struct access_entry no_limit;
    for (size_t i = 0; i < access->count; i++)
        if (fits(&access->entries[i], who))
            return &access->entries[i];
    return !access->count && who->is_default ? &no_limit : NULL;
}

bool access_names_ids(const struct access_config *access)
{
    for (size_t i = 0; i < access->count; i++)
        if (access->entries[i].users.count || access->entries[i].groups.count)
            return true;
    return false;
}
