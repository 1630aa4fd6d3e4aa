/* A pool's `access`: who may claim from it, and how many leases each may hold. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/base/strv.h"

struct id_list {
    id_t *items;
    size_t count;
};

/* An entry that names nobody stands for the callers that a pool admits by default. */
struct access_entry {
    struct id_list users;
    struct id_list groups;
    struct strv certificates;
    uint32_t max_leases; /* for each caller; 0 for any number */
};

/* With no entries, the default callers may claim, with no limit. */
struct access_config {
    struct access_entry *entries;
    size_t count;
};

/* Who asks. */
struct credentials {
    const char *certificate; /* its name, for a caller over TLS, who has no ids; else NULL */
    uid_t uid;
    struct id_list groups;
    bool is_default; /* admitted by a pool that names nobody */
};

struct place;
struct config_setting_t;

/* `setting` may be NULL. */
int access_config_read(struct access_config *access, const struct place *place,
                       const struct config_setting_t *setting);
void access_config_clear(struct access_config *access);

/* The first entry that fits, or NULL when the caller may not claim. */
const struct access_entry *access_find(const struct access_config *access, const struct credentials *who);
/* Whether it names a user or a group of this host. */
bool access_names_ids(const struct access_config *access);

bool id_list_has(const struct id_list *list, id_t id);
