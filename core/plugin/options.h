/* Values for a schema of options: typed, in range, and with defaults filled in. */
#pragma once

#include <stdbool.h>
#include <warmcell/plugin.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/units.h"

struct option_value {
    const struct warmcell_option *option;
    bool given; /* not the default */
    int64_t integer;
    double number;
    char *string;
    struct strv strings;
};

struct options {
    struct option_value *values;
    size_t count;
};

/* Sets every default. `schema` ends with a NULL name, and outlives `options`. */
int options_init(struct options *options, const struct warmcell_option *schema, struct error *err);
void options_clear(struct options *options);
#define autooptions __attribute__((cleanup(options_clear)))

struct option_value *options_find(const struct options *options, const char *name);
/* Like options_find(), but a name that is not in the schema gets an empty value. */
NEVER_NULL const struct option_value *options_get(const struct options *options, const char *name);
int option_set(struct option_value *value, const char *text, struct error *err);
/* The end of a message about a name that is not in the schema, as from text_suggest(). */
NEVER_NULL char *options_suggest(const struct options *options, const char *name);

const char *option_type_name(uint32_t type); /* "duration" */
const char *option_type_hint(uint32_t type); /* "a duration, like ..." */
bool option_has_range(const struct warmcell_option *option);
struct unit_text option_format_bound(const struct warmcell_option *option, double bound);
