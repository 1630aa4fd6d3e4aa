#include "plugins/estimators/mpc/period.h"

#include <gsl/gsl_errno.h>
#include <gsl/gsl_fft_halfcomplex.h>
#include <gsl/gsl_fft_real.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "lib/base/memory.h"

enum {
    SHORTEST_PERIOD = 6
};

static const double significance = 8; /* in standard errors of white noise */
static const double nearly = 0.8; /* of a peak's height, for a fraction of its lag to be the true period */

/* NULL on failure. Padding keeps the series from wrapping round. */
static double *autocorrelate(const double *series, size_t count)
{
    size_t size = 2;
    while (size < 2 * count)
        size *= 2;
    autofree double *data = xcalloc(size, sizeof *data);
    double mean = gsl_stats_mean(series, 1, count);
    for (size_t i = 0; i < count; i++)
        data[i] = series[i] - mean;
    if (gsl_fft_real_radix2_transform(data, 1, size) != GSL_SUCCESS)
        return NULL;
    data[0] *= data[0];
    data[size / 2] *= data[size / 2];
    for (size_t i = 1; i < size / 2; i++) {
        data[i] = data[i] * data[i] + data[size - i] * data[size - i];
        data[size - i] = 0;
    }
    if (gsl_fft_halfcomplex_radix2_inverse(data, 1, size) != GSL_SUCCESS || !(data[0] > 1e-9))
        return NULL;
    for (size_t lag = count; lag-- > 0;)
        data[lag] /= data[0];
    return TAKE(data);
}

/* With half of each neighbour, so that a peak between two lags is not passed over. */
static double height(const double *correlation, size_t lag)
{
    return (correlation[lag - 1] + 2 * correlation[lag] + correlation[lag + 1]) / 4;
}

static size_t peak_near(const double *correlation, double lag, size_t reach)
{
    size_t best = (size_t)lround(lag);
    for (size_t at = best - reach, last = best + reach; at <= last; at++)
        best = height(correlation, at) > height(correlation, best) ? at : best;
    return best;
}

/* The top of the parabola through a peak and its neighbours. */
static double summit(const double *correlation, size_t lag)
{
    double before = height(correlation, lag - 1);
    double after = height(correlation, lag + 1);
    double bend = before - 2 * height(correlation, lag) + after;
    return (double)lag + (bend < 0 ? fmax(-1, fmin(1, (before - after) / bend / 2)) : 0);
}

/* The highest peak that stands clear of the valley before it. Fewer pairs lie far apart, which favours the
 * first of a row of equal peaks. `valleys` gets the lowest height up to each lag. */
static size_t best_peak(const double *correlation, size_t longest, double noise, double *valleys)
{
    size_t best = 0;
    double best_height = significance * noise;
    valleys[1] = 1;
    for (size_t lag = 2; lag <= longest; lag++) {
        double here = height(correlation, lag);
        valleys[lag] = fmin(valleys[lag - 1], here);
        if (lag >= SHORTEST_PERIOD && here > best_height && valleys[lag] < here / 3) {
            best = lag;
            best_height = here;
        }
    }
    return best;
}

double period_find(const double *series, size_t count)
{
    size_t longest = count * 2 / 3;
    autofree double *correlation = longest > SHORTEST_PERIOD ? autocorrelate(series, count) : NULL;
    autofree double *valleys = xcalloc(longest + 2, sizeof *valleys);
    size_t lag = correlation ? best_peak(correlation, longest, 0.6 / sqrt((double)count), valleys) : 0;
    if (!lag || lag == longest)
        return 0;

    double period = summit(correlation, lag);
    double top = height(correlation, lag);
    for (size_t parts = lag / SHORTEST_PERIOD; parts > 1; parts--) {
        size_t shorter = peak_near(correlation, period / (double)parts, 1);
        if (height(correlation, shorter) >= nearly * top && valleys[shorter] < top / 3) {
            period = summit(correlation, shorter);
            break;
        }
    }
    /* A peak that is many periods away gives the period more exactly. */
    for (size_t times = 2; (double)times * period + 4 < (double)longest; times *= 2) {
        size_t far = peak_near(correlation, (double)times * period, 2);
        if (height(correlation, far) < top / 3)
            break;
        period = summit(correlation, far) / (double)times;
    }
    return period;
}
