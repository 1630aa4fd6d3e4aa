/* What the allocator and the policies agree on. */
#pragma once

/* A sandbox's rules and its host are named this, then its id. So were its pod and its secret in 0.1.0, and
 * leases on such pods outlast an upgrade. */
#define NAME_PREFIX "warmcell-"
/* Its pod and its secret have this after the id. AWS's network policy agent takes a pod's name less its last
 * "-part" for that of a Deployment, and gives all such pods of a node the sum of their policies. So the id
 * must not be the last part. */
#define POD_SUFFIX "-pod"

#define LABEL_OWNER "warmcell/owner"
#define LABEL_SANDBOX "warmcell/sandbox"
/* The namespace in which the policy has its objects. They select no pod in any other. */
#define LABEL_GUARDED_IN "warmcell/guarded-in"
/* On the canaries of one trial, which must run on one node. */
#define LABEL_TRIAL "warmcell/trial"

enum {
    POD_BOOTSTRAP_PORT = 17441,
    POD_DATA_PORT = 17442,
    POD_LIFELINE_PORT = 17443, /* only under a private manager */
};
