/* Takes the benchmark's samples through libwarmcell, as bench/run asks for them, one request to a line:
 *
 *   claims COUNT PERIOD_US   claims on a schedule, and runs /bin/echo in each sandbox
 *   command                  runs /bin/echo through warmcell, in one sandbox that it keeps
 *   floor                    has bench/floor start /bin/echo inside that same sandbox
 *   script, script_floor     the same two for the script `echo hi`
 *
 * Each answer is a line of times in microseconds. Usage: measure MANAGER FLOOR_PROGRAM */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <warmcell.h>

#include "base/clock.h"
#include "base/text.h"

static struct warmcell_error error;

static void check(int code)
{
    if (!code)
        return;
    fprintf(stderr, "measure: %s\n", error.message);
    exit(1);
}

static const struct warmcell_event *expect(warmcell_process *process, uint32_t type)
{
    const struct warmcell_event *event = NULL;
    check(warmcell_process_next(process, &event, &error));
    if (event->type != type || event->exit_code != 0) {
        fprintf(stderr, "measure: a command gave event %u, with status %d\n", event->type, event->exit_code);
        exit(1);
    }
    return event;
}

static warmcell_process *start(warmcell_sandbox *sandbox, const char *script, const char *const *argv,
                               uint32_t flags)
{
    warmcell_process *process = NULL;
    const struct warmcell_command command = {
        .size = sizeof command, .flags = flags, .script = script, .argv = argv};
    check(warmcell_exec(sandbox, &command, &process, &error));
    return process;
}

/* Returns when its output came. */
static int64_t echo(warmcell_sandbox *sandbox, bool as_script)
{
    warmcell_process *process = as_script
                                    ? start(sandbox, "echo hi", NULL, 0)
                                    : start(sandbox, NULL, (const char *const[]){"/bin/echo", "hi", NULL}, 0);
    expect(process, WARMCELL_EVENT_STDOUT);
    int64_t first_output = clock_now();
    expect(process, WARMCELL_EVENT_EXIT);
    warmcell_process_close(process);
    return first_output;
}

/* Times count from when the claim was due, so that a stall is charged to all that it delays. */
static void measure_claims(warmcell_manager *manager, long count, int64_t period)
{
    for (int64_t due = clock_now() + period; count-- > 0; due += period) {
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, TIMESPEC(due), NULL);
        warmcell_sandbox *sandbox = NULL;
        check(warmcell_claim(manager, NULL, &sandbox, &error));
        int64_t claimed = clock_now();
        int64_t first_output = echo(sandbox, false);
        check(warmcell_release(sandbox, 0, &error));
        warmcell_sandbox_close(sandbox);
        printf("%" PRId64 " %" PRId64 " ", claimed - due, first_output - due);
    }
}

static void measure_floor(warmcell_process *floor)
{
    check(warmcell_process_write(floor, "", 1, &error));
    const struct warmcell_event *event = expect(floor, WARMCELL_EVENT_STDOUT);
    printf("%.*s", (int)event->length - 1, (const char *)event->data);
}

int main(int argc, char **argv)
{
    warmcell_manager *manager = NULL;
    warmcell_sandbox *kept = NULL;
    if (argc != 3)
        return 2;
    check(warmcell_manager_open(argv[1], &manager, &error));
    check(warmcell_claim(manager, NULL, &kept, &error));
    check(warmcell_upload(kept, argv[2], "floor", NULL, NULL, &error));
    warmcell_process *floor =
        start(kept, NULL, (const char *const[]){"./floor", "/bin/echo", "hi", NULL}, WARMCELL_WITH_STDIN);
    warmcell_process *script_floor =
        start(kept, NULL, (const char *const[]){"./floor", "/bin/bash", "-c", "echo hi", NULL},
              WARMCELL_WITH_STDIN);

    for (char line[64]; fgets(line, sizeof line, stdin); putchar('\n'), fflush(stdout)) {
        int64_t begun = clock_now();
        char *rest = (char *)text_after(line, "claims ");
        if (rest) {
            long count = strtol(rest, &rest, 10);
            measure_claims(manager, count, strtol(rest, NULL, 10));
        } else if (strcmp(line, "floor\n") == 0) {
            measure_floor(floor);
        } else if (strcmp(line, "script_floor\n") == 0) {
            measure_floor(script_floor);
        } else {
            echo(kept, strcmp(line, "script\n") == 0);
            printf("%" PRId64, clock_now() - begun);
        }
    }

    warmcell_process_close(floor);
    warmcell_process_close(script_floor);
    check(warmcell_release(kept, WARMCELL_UNTIL_GONE, &error));
    warmcell_sandbox_close(kept);
    warmcell_manager_close(manager);
    return 0;
}
