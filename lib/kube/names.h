/* What the allocator and the policies agree on. */
#pragma once

/* A sandbox's pod, its secret and its rules are all named this, then its id. */
#define NAME_PREFIX "warmcell-"

#define LABEL_OWNER "warmcell/owner"
#define LABEL_SANDBOX "warmcell/sandbox"
/* The namespace in which the policy has its objects. They select no pod in any other. */
#define LABEL_GUARDED_IN "warmcell/guarded-in"

enum {
    POD_BOOTSTRAP_PORT = 17441,
    POD_DATA_PORT = 17442,
    POD_LIFELINE_PORT = 17443, /* only under a private manager */
};
