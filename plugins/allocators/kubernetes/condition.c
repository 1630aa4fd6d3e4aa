#include "plugins/allocators/kubernetes/condition.h"

#include <stdio.h>

#include "lib/base/text.h"

PRINTF(3, 4) static bool conclude(struct condition *condition, enum pod_state state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *text = xvformat(format, arguments);
    va_end(arguments);
    size_t length = strlen(text);
    while (length && strchr(": \n", text[length - 1]))
        length--;
    snprintf(condition->reason, sizeof condition->reason, "%.*s", (int)length, text);
    text_make_printable(condition->reason);
    condition->state = state;
    return true;
}

/* The kubelet would try again for ever, and the pool's claims would never learn why they wait. */
static bool is_hopeless(const char *reason)
{
    return strstr(reason, "Image") || strstr(reason, "Error") || strstr(reason, "Registry") ||
           strstr(reason, "Signature");
}

static bool container_failed(struct condition *condition, const json_t *status, bool must_last)
{
    const json_t *waiting = DIG(status, "state", "waiting");
    const json_t *end = DIG(status, "state", "terminated");
    json_int_t code = json_integer_value(DIG(end, "exitCode"));
    if (is_hopeless(DIG_TEXT(waiting, "reason")))
        return conclude(condition, POD_DEAD, "cannot start with the image %s: %s: %s",
                        DIG_TEXT(status, "image"), DIG_TEXT(waiting, "reason"), DIG_TEXT(waiting, "message"));
    if (!end || (!code && !must_last))
        return false;
    if (strcmp(DIG_TEXT(end, "reason"), "OOMKilled") == 0)
        return conclude(condition, POD_OUT_OF_MEMORY, "ran out of memory");
    return conclude(condition, POD_DEAD, "ended, with status %d of its container \"%s\": %s", (int)code,
                    DIG_TEXT(status, "name"), DIG_TEXT(end, "message"));
}

static const json_t *named(const json_t *list, const char *key, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(DIG_TEXT(json_array_get(list, i), key), name) == 0)
            return json_array_get(list, i);
    return NULL;
}

static bool has_ended(struct condition *condition, const json_t *pod, const json_t *sandbox)
{
    const json_t *status = DIG(pod, "status");
    const json_t *disruption = named(DIG(status, "conditions"), "type", "DisruptionTarget");
    const char *phase = DIG_TEXT(status, "phase");
    if (json_is_string(DIG(pod, "metadata", "deletionTimestamp")))
        return conclude(condition, POD_DEAD, "was deleted: %s", DIG_TEXT(disruption, "message"));
    bool is_over = strcmp(phase, "Failed") == 0 || strcmp(phase, "Succeeded") == 0;
    if (is_over && DIG_TEXT(status, "reason")[0])
        return conclude(condition, POD_DEAD, "was ended by its node: %s: %s", DIG_TEXT(status, "reason"),
                        DIG_TEXT(status, "message"));
    const json_t *first = DIG(status, "initContainerStatuses");
    for (size_t i = 0; i < json_array_size(first); i++)
        if (container_failed(condition, json_array_get(first, i), false))
            return true;
    return container_failed(condition, sandbox, true) || (is_over && conclude(condition, POD_DEAD, "ended"));
}

void condition_read(struct condition *condition, const json_t *pod)
{
    const json_t *sandbox = named(DIG(pod, "status", "containerStatuses"), "name", "sandbox");
    const json_t *scheduling = named(DIG(pod, "status", "conditions"), "type", "PodScheduled");
    *condition = (struct condition){POD_STARTING};
    if (has_ended(condition, pod, sandbox))
        return;
    if (DIG(sandbox, "state", "running") &&
        address_parse(DIG_TEXT(pod, "status", "podIP"), &condition->address))
        condition->state = POD_RUNNING;
    else if (strcmp(DIG_TEXT(scheduling, "status"), "False") == 0)
        conclude(condition, POD_STUCK, "waits for a node: %s", DIG_TEXT(scheduling, "message"));
}
