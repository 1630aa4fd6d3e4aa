/* What a pod's status means for its sandbox. */
#pragma once

#include "lib/kube/document.h"
#include "lib/rules/address.h"

enum pod_state {
    POD_STARTING,
    POD_STUCK, /* it waits for a node, which may yet come */
    POD_RUNNING,
    POD_DEAD,
    POD_OUT_OF_MEMORY,
};

struct condition {
    enum pod_state state;
    struct address address; /* when it runs */
    char reason[640];       /* when it is stuck or worse: words to follow the pod's name */
};

void condition_read(struct condition *condition, const json_t *pod);
