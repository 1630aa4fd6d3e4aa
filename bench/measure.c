/* Takes the benchmark's samples through libwarmcell. Usage: measure MANAGER [HANDLE_FILE]
 *
 * A request is a line, "WHAT COUNT PERIOD_US": do that COUNT times, one each period. The answer is a line of
 * times in microseconds. With a period they count from when each was due, so that a stall is charged to all
 * that it delays. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <warmcell.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"

static struct warmcell_error error;
static warmcell_manager *manager;
static warmcell_sandbox *kept; /* the handle's */
static uint64_t last_command;
static warmcell_sandbox **held;
static size_t held_count;
static size_t visited; /* the index in `held` of the one that ran the last script */

static void check(int code)
{
    if (!code)
        return;
    fprintf(stderr, "measure: %s\n", error.message[0] ? error.message : "a command's result is wrong");
    exit(1);
}

static void report(int64_t due)
{
    printf("%" PRId64 " ", clock_now() - due);
}

static warmcell_sandbox *claim(uint32_t flags)
{
    const struct warmcell_claim_options options = {
        .size = sizeof options, .flags = flags, .allow = (const char *const[]){"api.test", NULL}};
    warmcell_sandbox *sandbox = NULL;
    check(warmcell_claim(manager, &options, &sandbox, &error));
    return sandbox;
}

static void release(warmcell_sandbox *sandbox)
{
    check(warmcell_release(sandbox, 0, &error));
    warmcell_sandbox_close(sandbox);
}

/* Returns at the command's output. */
static warmcell_process *start_echo(warmcell_sandbox *sandbox, bool as_script)
{
    static const char *const argv[] = {"/bin/echo", "hi", NULL};
    const struct warmcell_command command = {
        .size = sizeof command, .script = as_script ? "echo hi" : NULL, .argv = as_script ? NULL : argv};
    warmcell_process *process = NULL;
    const struct warmcell_event *event = NULL;
    check(warmcell_exec(sandbox, &command, &process, &error) ||
          warmcell_process_next(process, &event, &error));
    check(event->type != WARMCELL_EVENT_STDOUT || event->length != 3 || memcmp(event->data, "hi\n", 3) != 0);
    return process;
}

static void finish(warmcell_process *process)
{
    const struct warmcell_event *event = NULL;
    check(warmcell_process_next(process, &event, &error));
    check(event->type != WARMCELL_EVENT_EXIT || event->exit_code != 0);
    last_command = warmcell_process_id(process);
    warmcell_process_close(process);
}

/* Two times: to the claim's reply, and to the first output of a script. */
static void claim_and_run(int64_t due)
{
    warmcell_sandbox *sandbox = claim(0);
    report(due);
    warmcell_process *process = start_echo(sandbox, true);
    report(due);
    finish(process);
    release(sandbox);
}

static void claim_and_release(int64_t due)
{
    warmcell_sandbox *sandbox = claim(0);
    report(due);
    release(sandbox);
}

static void claim_without_rules(int64_t due)
{
    warmcell_sandbox *sandbox = NULL;
    check(warmcell_claim(manager, NULL, &sandbox, &error));
    report(due);
    release(sandbox);
}

static void hold(int64_t due)
{
    held = xrealloc(held, held_count + 1, sizeof(void *));
    held[held_count++] = claim(WARMCELL_NO_RENEWAL);
    report(due);
}

static void hold_without_rules(int64_t due)
{
    const struct warmcell_claim_options options = {.size = sizeof options, .flags = WARMCELL_NO_RENEWAL};
    held = xrealloc(held, held_count + 1, sizeof(void *));
    check(warmcell_claim(manager, &options, &held[held_count++], &error));
    report(due);
}

static void drop(int64_t due)
{
    check(!held_count);
    release(held[--held_count]);
    report(due);
}

static void revisit(int64_t due)
{
    check(visited >= held_count);
    finish(start_echo(held[visited], true));
    report(due);
}

/* Runs a script in the next held sandbox, in a circle. */
static void visit(int64_t due)
{
    visited = visited + 1 < held_count ? visited + 1 : 0;
    revisit(due);
}

static void run_argv(int64_t due)
{
    finish(start_echo(kept, false));
    report(due);
}

static void run_script(int64_t due)
{
    finish(start_echo(kept, true));
    report(due);
}

/* The guest has nothing to do for a signal to a command that has ended. */
static void call_emptily(int64_t due)
{
    check(warmcell_signal(kept, last_command, 0, &error));
    report(due);
}

static const struct {
    const char *name;
    void (*sample)(int64_t due);
} requests[] = {
    {"claim_and_run", claim_and_run},
    {"claim", claim_and_release},
    {"bare_claim", claim_without_rules},
    {"hold", hold},
    {"bare_hold", hold_without_rules},
    {"drop", drop},
    {"visit", visit},
    {"revisit", revisit},
    {"argv", run_argv},
    {"script", run_script},
    {"empty_call", call_emptily},
};

static void repeat(void (*sample)(int64_t due), char *numbers)
{
    long count = strtol(numbers, &numbers, 10);
    int64_t period = strtol(numbers, NULL, 10);
    for (int64_t due = clock_now() + period; count-- > 0; due += period) {
        if (period)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, TIMESPEC(due), NULL);
        sample(period ? due : clock_now());
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    check(warmcell_manager_open(argv[1], &manager, &error));
    autofree char *handle = argc > 2 ? read_file(argv[2], 1 << 16, NULL) : NULL;
    if (handle) {
        check(warmcell_connect(handle, WARMCELL_NO_RENEWAL, &kept, &error));
        finish(start_echo(kept, false)); /* the handshake */
    }
    puts("ready");

    for (char line[64]; fflush(stdout), fgets(line, sizeof line, stdin); putchar('\n')) {
        char *numbers = line;
        const char *name = strsep(&numbers, " ");
        for (size_t i = 0; numbers && i < ARRAY_SIZE(requests); i++)
            if (strcmp(requests[i].name, name) == 0)
                repeat(requests[i].sample, numbers);
    }

    while (held_count)
        release(held[--held_count]);
    free(held);
    warmcell_sandbox_close(kept);
    warmcell_manager_close(manager);
    return 0;
}
