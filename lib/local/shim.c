#include "lib/local/shim.h"

#include <inttypes.h>

#include "lib/channel/beside.h"
#include "lib/plugin/child.h"

int shim_launch(const struct warmcell_host *host, const struct shim_launch *launch, struct error *err)
{
    autostrv struct strv argv = {0};
    STRV_ADD(&argv, launch->program, "--beside", launch->id);
    if (launch->lifeline >= 0)
        strv_add(&argv, "--lifeline");
    if (launch->public >= 0)
        strv_add(&argv, "--public");
    if (launch->sleeps) {
        strv_add(&argv, "--sleep");
        strv_addf(&argv, "%d", process_id(launch->sandbox));
    }
    if (launch->sleeps_unclaimed)
        strv_add(&argv, "--sleep-unclaimed");
    if (launch->alarm.event >= 0) {
        strv_add(&argv, "--memory");
        strv_addf(&argv, "%" PRIu64, launch->memory_setting);
        strv_add(&argv, "--memory-threshold");
        strv_addf(&argv, "%" PRIu64, launch->memory_threshold);
    }
    const int32_t descriptors[BESIDE_DESCRIPTORS] = {
        launch->lifeline,
        launch->ready,
        launch->log,
        [BESIDE_CHANNEL] = launch->channel,
        [BESIDE_SANDBOX] = launch->sandbox,
        [BESIDE_BOOTSTRAP] = launch->bootstrap,
        [BESIDE_DATA] = launch->data,
        [BESIDE_PUBLIC] = launch->public,
        [BESIDE_MEMORY_EVENT] = launch->alarm.event,
        [BESIDE_MEMORY_USAGE] = launch->alarm.usage,
        [BESIDE_MEMORY_STAT] = launch->alarm.stat,
        [BESIDE_MEMORY_HIGH] = launch->alarm.high,
    };
    return child_start(host,
                       (struct warmcell_spawn){.argv = strv_items(&argv),
                                               .descriptor_count = BESIDE_DESCRIPTORS,
                                               .descriptors = descriptors,
                                               .cgroups = launch->cgroups},
                       err);
}
