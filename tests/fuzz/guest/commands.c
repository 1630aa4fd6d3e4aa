#include "tests/fuzz/guest/commands.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "programs/guest/commands/link.h"

/* A keeper, then the shell that it started, if any: whichever has yet to get a job. */
struct command {
    int keeper;
    int shell;
    int memory; /* of the shell */
    struct job job;
    int descriptors[JOB_DESCRIPTORS];
    bool is_running;
};

static struct command commands[256];
static size_t count;
static int init = -1;

int commands_open(void)
{
    int pair[2];
    int made = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair);
    assert(made == 0);
    init = pair[0];
    return pair[1];
}

static void close_descriptors(struct command *command)
{
    for (int i = 0; i < JOB_DESCRIPTORS; i++)
        close_at(&command->descriptors[i]);
}

static bool take_job(struct command *command, int socket)
{
    return fcntl(socket, F_SETFL, O_NONBLOCK) == 0 &&
           link_receive(socket, &command->job, sizeof command->job, command->descriptors) ==
               sizeof command->job;
}

static void advance(struct command *command)
{
    if (command->shell < 0 && take_job(command, command->keeper)) {
        command->shell = take_fd(&command->descriptors[JOB_FD_3]);
        command->is_running = command->shell < 0;
        if (command->is_running)
            return;
        close_descriptors(command);
        link_receive(command->shell, &(char){0}, 1, command->descriptors);
        command->memory = take_fd(&command->descriptors[0]);
    }
    if (command->shell >= 0 && take_job(command, command->shell)) { /* with only stdio */
        memmove(command->descriptors + JOB_STDIN, command->descriptors, 3 * sizeof(int));
        command->descriptors[JOB_STRINGS] = take_fd(&command->memory);
        command->is_running = true;
    }
}

void commands_accept(void)
{
    int descriptors[JOB_DESCRIPTORS];
    while (link_receive(init, &(char){0}, 1, descriptors) > 0) {
        assert(count < ARRAY_SIZE(commands));
        commands[count++] = (struct command){.keeper = descriptors[0], .shell = -1, .memory = -1};
    }
    for (struct command *command = commands; command < commands + count; command++)
        if (!command->is_running && command->keeper >= 0)
            advance(command);
}

static struct command *latest(void)
{
    for (size_t i = count; i-- > 0;)
        if (commands[i].is_running)
            return &commands[i];
    return NULL;
}

void commands_print(const uint8_t *data, size_t size)
{
    const struct command *command = latest();
    int fd = command ? command->descriptors[size % 2 ? JOB_STDOUT : JOB_STDERR] : -1;
    if (fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
        (void)!write(fd, data, size);
}

bool commands_end(const uint8_t *data, size_t size)
{
    struct command *command = latest();
    if (!command)
        return false;
    if (size > 1)
        (void)!pwrite(command->descriptors[JOB_STRINGS], data + 1, size - 1, 0);
    const struct verdict verdict = {.kind = size ? data[0] % 4 : 0, .value = size ? data[0] / 4 : 0};
    close_descriptors(command);
    if (verdict.kind <= VERDICT_NOT_STARTED) /* else the keeper dies */
        send(command->keeper, &verdict, sizeof verdict, MSG_NOSIGNAL);
    /* Signals that it leaves unread would turn the end of the socket into an error. */
    while (recv(command->keeper, &(struct job_signal){0}, sizeof(struct job_signal), 0) > 0)
        continue;
    close_at(&command->keeper);
    command->is_running = false;
    return true;
}

void commands_close(void)
{
    for (; count > 0; count--) {
        close_at(&commands[count - 1].keeper);
        close_at(&commands[count - 1].shell);
        close_at(&commands[count - 1].memory);
    }
}
