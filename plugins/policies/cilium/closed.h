/* Cilium opens whatever an allowed name resolves to, so private addresses need a denial of their own. */
#pragma once

#include <jansson.h>

/* The private ranges, less those of the peers in `exempt` that have a "cidr". */
json_t *closed_ranges(const json_t *exempt);
