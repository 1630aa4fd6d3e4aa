/* Loads the tc programs and their maps, and pins them in a folder of the owner's. */
#pragma once

#include <warmcell/host.h>

#include "lib/base/error.h"

struct bpf_object;

/* Descriptors, which the object owns. */
struct programs {
    struct bpf_object *object;
    int from_sandbox;
    int to_sandbox;
    int links;
    int ranges;
    int openings;
    int flows;
    int refusals;
};

/* Only the flows are taken over from an earlier manager; its programs keep their other maps until they are
 * replaced. Close them after a failure too. */
int programs_load(struct programs *programs, const struct warmcell_host *host, struct error *err);
/* [any thread] In place of any earlier manager's. They stay on the link when this process ends. */
int programs_attach(const struct programs *programs, unsigned index, struct error *err);
void programs_close(struct programs *programs);
int programs_unpin(const struct warmcell_host *host, struct error *err);
