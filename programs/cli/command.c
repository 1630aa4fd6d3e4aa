#include "programs/cli/command.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

const char *command_global_manager;

int command_failed(const struct command *self, const char *message)
{
    log_error("%s", message);
    return self->runs_command ? EXIT_WARMCELL : EXIT_FAILURE;
}

void command_misused(const struct command *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *message = xvformat(format, arguments);
    va_end(arguments);
    log_error("%s: %s", self->name, message);
    fprintf(stderr, "Usage: warmcell %s %s\nSee `warmcell %s --help`.\n", self->name, self->usage,
            self->name);
    _exit(self->runs_command ? EXIT_WARMCELL : EXIT_USAGE);
}

__attribute__((noreturn)) static void print_help(const struct command *self, const struct flag *flags)
{
    printf("Usage: warmcell %s %s\n\n%s.\n", self->name, self->usage, self->summary);
    if (self->details)
        printf("%s\n", self->details);
    printf("\nOptions:\n");
    for (const struct flag *flag = flags; flag->name; flag++) {
        autofree char *form = xformat("%s %s", flag->name, flag->value ? flag->value : "");
        printf("  %-20s %s%s\n", form, flag->help, flag->list ? "; may be repeated" : "");
    }
    printf("  %-20s print this\n\nExample:\n  %s\n", "--help", self->example);
    _exit(fflush(stdout) == 0 ? 0 : EXIT_FAILURE);
}

static const struct flag *find_flag(const struct command *self, const struct flag *flags, const char *name)
{
    autostrv struct strv names = {0};
    for (const struct flag *flag = flags; flag->name; flag++) {
        if (strcmp(flag->name, name) == 0)
            return flag;
        strv_add(&names, flag->name);
    }
    autofree char *suggestion = text_suggest(name, strv_items(&names));
    command_misused(self, "unknown option %s%s", name, suggestion);
}

static void set_flag(const struct command *self, const struct flag *flag, const char *value)
{
    struct error err;
    if (flag->list)
        strv_add(flag->list, value);
    else if (flag->text)
        *flag->text = value;
    else if (parse_duration(value, flag->duration, &err) < 0)
        command_misused(self, "%s: %s", flag->name, err.text);
}

/* Returns the last argument that it used. */
static char **take_flag(const struct command *self, const struct flag *flags, char **at)
{
    size_t length = text_after(*at, "--") ? strcspn(*at, "=") : strlen(*at);
    autofree char *name = xstrndup(*at, length);
    const struct flag *flag = find_flag(self, flags, name);
    const char *attached = (*at)[length] ? *at + length + 1 : NULL;
    if (flag->toggle && attached)
        command_misused(self, "%s takes no value", flag->name);
    if (!flag->toggle && !attached && !at[1])
        command_misused(self, "%s needs a value: %s", flag->name, flag->value);

    if (flag->toggle)
        *flag->toggle = true;
    else
        set_flag(self, flag, attached ? attached : *++at);
    return at;
}

struct words command_parse(const struct command *self, char **argv, const struct flag *flags)
{
    return command_parse_with_rest(self, argv, flags, NULL);
}

struct words command_parse_with_rest(const struct command *self, char **argv, const struct flag *flags,
                                     struct strv *rest)
{
    for (const struct flag *flag = flags; command_global_manager && flag->name; flag++)
        if (strcmp(flag->name, "--manager") == 0)
            *flag->text = command_global_manager;

    struct words words = {0};
    int count = 0;
    bool only_words = false;
    for (char **at = argv + 1; *at && !words.after_dashes; at++) {
        if (only_words || (*at)[0] != '-' || !(*at)[1]) {
            if (count == self->most_words && rest) {
                strv_add(rest, *at);
                continue;
            }
            if (count == self->most_words)
                command_misused(self, "unexpected argument \"%s\"%s", *at,
                                self->runs_command ? "; put -- before a command" : "");
            words.word[count++] = *at;
        } else if (strcmp(*at, "--") == 0) {
            only_words = true;
            words.after_dashes = self->runs_command ? at + 1 : NULL;
        } else if (strcmp(*at, "--help") == 0 || strcmp(*at, "-h") == 0) {
            print_help(self, flags);
        } else {
            at = take_flag(self, flags, at);
        }
    }
    if (count < self->least_words)
        command_misused(self, "an argument is missing");
    return words;
}
