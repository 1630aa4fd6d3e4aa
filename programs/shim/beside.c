#include "programs/shim/beside.h"

#include "lib/channel/beside.h"
#include "programs/guest/flags.h"
#include "programs/shim/shim.h"
#include "programs/shim/signaller.h"

int beside_run(char **argv, struct error *err)
{
    bool is_public = false;
    uint64_t kernel = 0;
    struct shim_setup setup = {
        .place = SHIM_BESIDE,
        .channel = BESIDE_CHANNEL,
        .bootstrap = BESIDE_BOOTSTRAP,
        .alarm = {BESIDE_MEMORY_EVENT, BESIDE_MEMORY_USAGE, BESIDE_MEMORY_STAT, BESIDE_MEMORY_HIGH}};
    const struct flag flags[] = {
        {"--beside", .text = &setup.id},
        {"--lifeline", .toggle = &setup.lifeline},
        {"--public", .toggle = &is_public},
        {"--sleep", .number = &kernel},
        {"--sleep-unclaimed", .toggle = &setup.sleeps_unclaimed},
        {"--memory", .number = &setup.memory_setting},
        {"--memory-threshold", .number = &setup.memory_threshold},
        {0},
    };
    if (flags_parse(flags, argv, err) < 0)
        return error_result(err);
    setup.listeners[0] = BESIDE_DATA;
    setup.listeners[1] = is_public ? BESIDE_PUBLIC : -1;
    setup.sleeps = kernel != 0;
    setup.signaller = signaller_start(BESIDE_SANDBOX, (pid_t)kernel, err);
    return setup.signaller < 0 ? error_result(err) : shim_run(&setup, err);
}
