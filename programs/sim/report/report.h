/* A study as one HTML file that needs nothing else. */
#pragma once

#include <stdio.h>

#include "programs/sim/study.h"

/* The study was played with plots. */
void report_write(const struct study *study, FILE *file);
