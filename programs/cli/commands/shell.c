#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/base/thread.h"
#include "programs/cli/execution.h"
#include "programs/cli/handles.h"

#define SCRIPT "exec \"$(command -v bash || command -v sh)\""

static struct {
    warmcell_sandbox *sandbox;
    uint64_t id;
    struct termios cooked;
    sigset_t signals;
} terminal;

static struct winsize our_size(void)
{
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return size.ws_row && size.ws_col ? size : (struct winsize){.ws_row = 24, .ws_col = 80};
}

static void *await_signals(void *argument)
{
    (void)argument;
    int number = 0;
    while (sigwait(&terminal.signals, &number) == 0 && number == SIGWINCH) {
        struct winsize size = our_size();
        warmcell_resize(terminal.sandbox, terminal.id, size.ws_row, size.ws_col, NULL);
    }
    tcsetattr(STDIN_FILENO, TCSANOW, &terminal.cooked);
    _exit(128 + number);
}

static int run_on_terminal(struct warmcell_command command, struct warmcell_error *error)
{
    struct winsize size = our_size();
    command.flags = WARMCELL_TERMINAL | WARMCELL_WITH_STDIN;
    command.rows = size.ws_row;
    command.columns = size.ws_col;
    warmcell_process *process = NULL;
    if (warmcell_exec(terminal.sandbox, &command, &process, error))
        return -1;
    terminal.id = warmcell_process_id(process);
    thread_start(NULL, await_signals, NULL, &(struct error){0});

    struct termios raw = terminal.cooked;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    int status = execution_relay(process, &command, error);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal.cooked);
    return status;
}

static int shell_main(const struct command *self, char **argv)
{
    autostrv struct strv env = {0};
    struct warmcell_command command = {.size = sizeof command, .script = SCRIPT};
    const char *unused = NULL;
    const struct flag flags[] = {FLAG_ENV(&env), FLAG_CWD(&command.cwd), FLAG_NO_MANAGER(&unused), {0}};
    struct words words = command_parse(self, argv, flags);
    if (words.after_dashes && words.after_dashes[0])
        command = (struct warmcell_command){
            .size = sizeof command, .argv = (const char *const *)words.after_dashes, .cwd = command.cwd};
    execution_resolve_env(self, &env);

    bool has_terminal = tcgetattr(STDIN_FILENO, &terminal.cooked) == 0;
    if (has_terminal && !strv_get_pair(&env, "TERM"))
        strv_addf(&env, "TERM=%s", text_is_empty(getenv("TERM")) ? "xterm" : getenv("TERM"));
    command.env = strv_items(&env);
    sigemptyset(&terminal.signals);
    for (const int *number = (const int[]){SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0};
         has_terminal && *number; number++)
        sigaddset(&terminal.signals, *number);
    pthread_sigmask(SIG_BLOCK, &terminal.signals, NULL);

    /* The sandbox stays open to the end, for the thread that awaits signals. */
    struct warmcell_error error;
    int status = -1;
    if (handle_open(words.word[0], 0, &terminal.sandbox, &error) == 0)
        status = has_terminal ? run_on_terminal(command, &error)
                              : execution_run(terminal.sandbox, command, &error);
    return status < 0 ? command_failed(self, error.message) : status;
}

const struct command command_shell = {
    .name = "shell",
    .summary = "Open an interactive terminal in a claimed sandbox",
    .usage = "ID [OPTIONS] [-- ARGV...]",
    .details = "It runs bash, or sh, or ARGV, and exits as that does. What is changed in its environment "
               "does not carry over.\nWhen stdin is no terminal, the shell reads its commands from there.",
    .example = "warmcell shell \"$id\"",
    .runs_command = true,
    .least_words = 1,
    .most_words = 1,
    .main = shell_main,
};
