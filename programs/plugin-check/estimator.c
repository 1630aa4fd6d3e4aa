/* The contract of <warmcell/estimator.h>. */
#include <fcntl.h>
#include <sys/wait.h>

#include "lib/base/files.h"
#include "programs/plugin-check/decisions.h"

#define NONE WARMCELL_NO_LIMIT

static const struct situation situations[] = {
    {"bursts and lulls", "poisson:rate=0.5,duration=10m,burst_rate=20,burst=10s,every=3m", "2s..6s", 0, NONE,
     NONE},
    {"steady claims and slow starts", "poisson:rate=3,duration=10m", "90s", 0, NONE, NONE},
    {"a pool that is too small", "poisson:rate=10,duration=1m", "1s", 2, 4, 2},
    {"a pool whose max is 0", "poisson:rate=2,duration=1m", "100ms", 0, 0, NONE},
    {"claims all at once", "poisson:rate=0,duration=2m,burst_rate=500000000,burst=1us,every=1m", "1ms", 0,
     NONE, NONE},
    {"an hour between claims", "poisson:rate=0,duration=61m,burst_rate=5,burst=1s,every=1h", "1s", 1, 32, 8},
    {"times that are negative", "poisson:rate=2,duration=2m", "1s", 0, NONE, NONE, -MINUTE},
    {"a manager that has run for a year", "poisson:rate=2,duration=2m", "1s", 0, NONE, NONE, 365 * DAY},
};

static size_t count_entries(const char *folder)
{
    autostrv struct strv names = {0};
    list_folder(AT_FDCWD, folder, &names);
    return names.count;
}

static void check_repeats(struct trial *trial, struct playback first)
{
    struct playback again = first;
    if (!decisions_play(trial, situations, false, &again))
        return;
    trial_rule(trial, "the same observations give the same decisions");
    if (again.digest != first.digest) {
        trial_judge(
            trial, VERDICT_BREACHED,
            "a second instance decided otherwise than the first, so no simulation would hold. Keep all state "
            "in the instance and none in static variables, set all of it in open(), take the time from the "
            "observation, and take random numbers from host->random()");
        return;
    }
    if (!decisions_play(trial, situations, true, &again))
        return;
    trial_rule(trial, "two pools can use it at once");
    if (again.digest != first.digest)
        trial_judge(trial, VERDICT_BREACHED,
                    "its decisions changed when another instance served another pool. Keep all state in the "
                    "instance that open() stores in *self, and none in static or global variables");
}

/* One that has been joined may still be listed for a moment. */
static bool has_threads_left(size_t before)
{
    for (int i = 0; i < 100 && count_entries("/proc/self/task") > before; i++)
        uv_sleep(10);
    return count_entries("/proc/self/task") > before;
}

void check_estimator(struct trial *trial)
{
    size_t descriptors = count_entries("/proc/self/fd");
    size_t threads = count_entries("/proc/self/task");
    struct playback playbacks[ARRAY_SIZE(situations)] = {0};
    bool sound = true;
    decisions_announce(trial);
    for (size_t i = 0; i < ARRAY_SIZE(situations); i++)
        sound &= decisions_play(trial, &situations[i], false, &playbacks[i]);
    if (sound) {
        check_repeats(trial, playbacks[0]);
    } else {
        trial_rule(trial, "the same observations give the same decisions");
        trial_judge(trial, VERDICT_NOT_CHECKED, "put the breaches above right first");
    }

    trial_rule(trial, "close() leaves no descriptor, thread or child");
    if (count_entries("/proc/self/fd") > descriptors)
        trial_judge(trial, VERDICT_BREACHED, "a descriptor is still open, so each reload would leak one");
    if (has_threads_left(threads))
        trial_judge(trial, VERDICT_BREACHED,
                    "a thread still runs, and would crash when the plugin is unloaded");
    if (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG) == 0)
        trial_judge(trial, VERDICT_BREACHED, "a child process still runs, or was not reaped");
}
