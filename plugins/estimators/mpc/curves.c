#include "plugins/estimators/mpc/curves.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <math.h>

static const double widest_exact_step = 32;

struct grid grid_between(double lowest, double highest)
{
    double step = fmax(1, ceil((highest - lowest) / (MOST_LEVELS - 3)));
    lowest = floor(lowest / step) * step;
    return (struct grid){lowest, step, (int)fmax(2, fmin(ceil((highest - lowest) / step) + 1, MOST_LEVELS))};
}

double distribution_floor(struct distribution distribution)
{
    return fmax(0, floor(distribution.mean - 6 * sqrt(distribution.variance)));
}

double distribution_ceiling(struct distribution distribution)
{
    return ceil(distribution.mean + 7 * sqrt(distribution.variance) + 3);
}

/* P(N < level) for each level. Where levels are far apart, a gamma distribution stands in. */
static void share_below(struct distribution claims, const struct grid *grid, double *below)
{
    double mean = fmax(claims.mean, 1e-9);
    double success = fmin(mean / fmax(claims.variance, mean), 0.999);
    double size = mean * success / (1 - success);
    if (grid->step > widest_exact_step) {
        for (int i = 0; i < grid->count; i++)
            below[i] = gsl_cdf_gamma_P(grid_level(grid, i), mean * success, 1 / success);
        return;
    }

    double count = distribution_floor(claims);
    double term = gsl_ran_negative_binomial_pdf((unsigned)count, success, size);
    double sum = 0;
    for (int i = 0; i < grid->count; i++) {
        while (count < grid_level(grid, i) && (count < mean || term > 1e-15)) {
            sum += term;
            term *= (1 - success) * (size + count) / (count + 1);
            count++;
        }
        below[i] = fmin(sum, 1);
    }
}

void curves_compute(struct curves *curves, const struct grid *grid, const struct outlook *outlook)
{
    double below[MOST_LEVELS] = {0};
    share_below(outlook->count, grid, below);
    /* One more in stock is idle whenever fewer claims come than there is stock. */
    curves->idle[0] = 0;
    for (int i = 1; i < grid->count; i++)
        curves->idle[i] =
            curves->idle[i - 1] + (below[i - 1] * (grid->step - 1) + below[i] * (grid->step + 1)) / 2;
    share_below(outlook->queue, grid, below);
    for (int i = 0; i < grid->count; i++)
        curves->misses[i] = outlook->rate * (1 - below[i]);
}
