#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "programs/cli/command.h"

#define ADDRESS(name) &command_##name,
static const struct command *const commands[] = {COMMANDS(ADDRESS)};

static void print_overview(FILE *stream)
{
    fputs("Usage: warmcell SUBCOMMAND [ARGUMENTS]\n\n"
          "Fresh, single-use, strongly isolated sandboxes for code that nobody reviewed.\n\n",
          stream);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nEach has --help. `warmcell --version` prints the version.\n\n"
          "Example:\n  warmcell run -- python3 -c 'print(6 * 7)'\n",
          stream);
}

static int run_subcommand(char **argv)
{
    autostrv struct strv names = {0};
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (strcmp(commands[i]->name, argv[0]) == 0)
            return commands[i]->main(commands[i], argv);
        strv_add(&names, commands[i]->name);
    }
    autofree char *suggestion = text_suggest(argv[0], strv_items(&names));
    log_error("there is no subcommand \"%s\"%s", argv[0], suggestion);
    return EXIT_USAGE;
}

static int dispatch(char **argv)
{
    if (argv[0] && text_after(argv[0], "--manager=")) {
        command_global_manager = text_after(*argv++, "--manager=");
    } else if (argv[0] && argv[1] && strcmp(argv[0], "--manager") == 0) {
        command_global_manager = argv[1];
        argv += 2;
    }

    if (!argv[0]) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[0], "--version") == 0)
        return puts("warmcell " WARMCELL_VERSION) < 0;
    if (strcmp(argv[0], "help") == 0 && argv[1])
        return run_subcommand((char *[]){argv[1], "--help", NULL});
    if (strcmp(argv[0], "help") == 0 || strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0) {
        print_overview(stdout);
        return 0;
    }
    return run_subcommand(argv);
}

/* Else a socket could become "stdin", and be sent to a command. */
static void fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    int status = dispatch(argv + (argc > 0));
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_error("cannot write to stdout: %m");
        return status ? status : EXIT_FAILURE;
    }
    return status;
}
