/* The descriptor that every warmcell plugin exports.
 *
 * The promise: a plugin built against ABI 1.x loads in every later warmcell. To keep it,
 *   - structs only grow at the end, use fixed-width types, and spell out their padding as `reserved`;
 *   - a struct that can grow starts with its `size`, as whoever filled it in compiled it. Use
 *     WARMCELL_HAS() before you touch a field that is newer than the oldest core that you support;
 *   - the core reads what a plugin hands it up to that size, and takes the rest as zero.
 *
 * Unless a comment says otherwise, a pointer that is passed to a call is valid only during that call, a
 * list of strings ends with NULL, a time is in microseconds, and a result is 0 or a negative errno. */
#ifndef WARMCELL_PLUGIN_H
#define WARMCELL_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WARMCELL_ABI_MAJOR 1
#define WARMCELL_ABI_MINOR 1

#define WARMCELL_HAS(type, pointer, field) \
    ((pointer)->size >= offsetof(type, field) + sizeof((pointer)->field))

enum {
    WARMCELL_KIND_ALLOCATOR = 1,
    WARMCELL_KIND_ESTIMATOR = 2,
    WARMCELL_KIND_POLICY = 3
};

/* Each type, with the host call that reads it. */
enum {
    WARMCELL_OPTION_BOOL = 1,     /* option_integer: 0 or 1 */
    WARMCELL_OPTION_INTEGER = 2,  /* option_integer */
    WARMCELL_OPTION_NUMBER = 3,   /* option_number */
    WARMCELL_OPTION_DURATION = 4, /* option_integer: microseconds */
    WARMCELL_OPTION_SIZE = 5,     /* option_integer: bytes */
    WARMCELL_OPTION_STRING = 6,   /* option_string */
    WARMCELL_OPTION_STRINGS = 7   /* option_strings; the default is the empty list */
};

enum {
    WARMCELL_OPTION_REQUIRED = 1
};

/* One setting in the plugin's config group. The core checks the config, so a plugin parses nothing. */
struct warmcell_option {
    const char *name;
    uint32_t type;
    uint32_t flags;
    const char *default_value;  /* as a user would write it, such as "30s"; NULL for none */
    double minimum, maximum;    /* inclusive, in the unit that the plugin reads; both 0 for no range */
    const char *const *choices; /* the values that a string may take; NULL for any */
    const char *help;
};

/* Where a failing call explains itself: what failed, on what, and what the user can do. */
struct warmcell_message {
    char text[1024];
};

struct warmcell_host;

/* The start of every kind's table of calls. */
struct warmcell_calls {
    uint32_t size; /* of the whole table, such as sizeof(struct warmcell_allocator) */
    uint32_t reserved;

    /* [loop thread] Required. Makes the instance for one pool and stores it in `self`; keep all state there,
     * because two pools can use one plugin. Check the options and that the runtime is present. It may block
     * briefly, but starts nothing and changes nothing outside the process: `warmcell check` calls it too.
     * `host` is valid until close() returns. After a failure, close() is not called. */
    int32_t (*open)(const struct warmcell_host *host, void **self, struct warmcell_message *failure);

    /* [loop thread] Frees the instance, and changes nothing outside the process: sandboxes that the core has
     * not destroyed keep running, with their rules in force. No work() of the plugin's is running, and no
     * callback follows. Stop your own threads first. The core drops the timers and watches that are left. */
    void (*close)(void *self);
};

/* Everything that it points to is constant for as long as the plugin is loaded. */
struct warmcell_plugin {
    uint32_t size;
    uint16_t abi_major;
    uint16_t abi_minor;
    uint32_t kind;
    uint32_t option_size; /* sizeof(struct warmcell_option) */
    const char *name;
    const char *version;
    const char *summary;                   /* one line */
    const struct warmcell_calls *calls;    /* the first member of the kind's table */
    const struct warmcell_option *options; /* ends with an entry whose name is NULL; may be NULL */
};

/* The first five fields of a descriptor. */
#define WARMCELL_PLUGIN_HEADER(plugin_kind) \
    .size = sizeof(struct warmcell_plugin), .abi_major = WARMCELL_ABI_MAJOR, \
    .abi_minor = WARMCELL_ABI_MINOR, .kind = (plugin_kind), .option_size = sizeof(struct warmcell_option)

/* The one symbol that a plugin defines. */
extern __attribute__((visibility("default"))) const struct warmcell_plugin warmcell_plugin_entry;

#ifdef __cplusplus
}
#endif
#endif
