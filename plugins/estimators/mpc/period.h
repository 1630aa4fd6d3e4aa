/* The period of a series, from its autocorrelation. */
#pragma once

#include <stddef.h>

/* In steps of the series, with a fraction. 0 when there is none, or GSL fails. */
double period_find(const double *series, size_t count);
