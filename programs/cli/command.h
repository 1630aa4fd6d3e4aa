/* A subcommand: its help, its flags and its exit statuses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/strv.h"

enum {
    EXIT_USAGE = 2,      /* or a bad input file */
    EXIT_WARMCELL = 125, /* from a subcommand that otherwise exits as the sandbox's command did */
};

struct command {
    const char *name;
    const char *summary;
    const char *usage;   /* what follows the name */
    const char *details; /* may be NULL */
    const char *example;
    bool runs_command; /* so it takes "-- ARGV...", and fails with EXIT_WARMCELL */
    int least_words;
    int most_words;
    /* argv[0] is the name. */
    int (*main)(const struct command *self, char **argv);
};

/* In the order of the overview. Each is defined in commands/NAME.c. */
#define COMMANDS(EACH) \
    EACH(run) \
    EACH(mcp) \
    EACH(serve) \
    EACH(check) \
    EACH(claim) \
    EACH(exec) \
    EACH(shell) \
    EACH(cp) \
    EACH(ls) \
    EACH(find) \
    EACH(grep) \
    EACH(allow) \
    EACH(denied) \
    EACH(renew) \
    EACH(release) \
    EACH(list) \
    EACH(status) \
    EACH(plugins) \
    EACH(simulate) \
    EACH(compare) \
    EACH(image) \
    EACH(reload) \
    EACH(drain) \
    EACH(certs) \
    EACH(doctor)

#define DECLARE_COMMAND(name) extern const struct command command_##name;
COMMANDS(DECLARE_COMMAND)

#define UNSET (-1)

/* One of the four destinations is set. */
struct flag {
    const char *name; /* with its dashes */
    const char *value;
    const char *help;
    bool *toggle;
    const char **text;
    struct strv *list;
    int64_t *duration; /* start it as UNSET */
};

#define FLAG_MANAGER(address) \
    { \
        "--manager", "ADDRESS", \
            "the manager, as unix:PATH or HOST:PORT; else WARMCELL_MANAGER, else the default socket", \
            .text = (address) \
    }
#define FLAG_NO_MANAGER(unused) \
    { \
        "--manager", "ADDRESS", "ignored: the handle says where the sandbox is", .text = (unused) \
    }
#define FLAG_JSON(json) \
    { \
        "--json", NULL, "print JSON", .toggle = (json) \
    }

struct words {
    const char *word[4]; /* NULL past the last */
    char **after_dashes; /* for `runs_command`; NULL without "--" */
};

/* `flags` ends with a NULL name. It exits after --help, and on bad usage. */
struct words command_parse(const struct command *self, char **argv, const struct flag *flags);
/* The same, with any number of words past `most_words` going to `rest`. */
struct words command_parse_with_rest(const struct command *self, char **argv, const struct flag *flags,
                                     struct strv *rest);
__attribute__((noreturn))
PRINTF(2, 3) void command_misused(const struct command *self, const char *format, ...);
/* Prints the message, and returns the status to exit with. */
int command_failed(const struct command *self, const char *message);

/* From "warmcell --manager ADDRESS SUBCOMMAND". */
extern const char *command_global_manager;
