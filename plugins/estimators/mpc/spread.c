#include "plugins/estimators/mpc/spread.h"

#include <math.h>

#include "plugins/estimators/mpc/blend.h"

/* Before any evidence, claims are a little more uneven than Poisson's, and their rate is known to 4%. */
static const double prior_dispersion = 1.2;
static const double prior_rate_error = 0.04;
static const double prior_samples = 10;
static const double scepticism = 2; /* a bias is believed when its square is this many times its variance */
static const double least_share = 0.125; /* of a forecast, whatever its bias */

static double scale_of(double forecast)
{
    return sqrt(forecast + 1);
}

/* A forecast lies between two sizes. Returns the lower, and the share that goes to the higher. */
static int place(double forecast, double *share)
{
    double position = fmin(log2(1 + 2 * forecast), SIZES - 1.001);
    *share = position - floor(position);
    return (int)position;
}

void spread_fade(struct spread *self, double kept)
{
    for (int i = 0; kept < 1 && i < SIZES; i++) {
        moments_add(&self->counts[i], self->counts[i], kept - 1);
        moments_add(&self->rates[i], self->rates[i], kept - 1);
        moments_add(&self->queues[i], self->queues[i], kept - 1);
    }
}

void spread_learn(struct moments table[SIZES], double forecast, struct moments outcomes)
{
    double scale = scale_of(forecast);
    double squares = outcomes.squares + forecast * (outcomes.weight * forecast - 2 * outcomes.sum);
    struct moments errors = {outcomes.weight, (outcomes.sum - outcomes.weight * forecast) / scale,
                             squares / (scale * scale)};
    double share = 0;
    int lower = place(forecast, &share);
    moments_add(&table[lower], errors, 1 - share);
    moments_add(&table[lower + 1], errors, share);
}

/* The error's distribution, from so many independent samples. A bias that chance could explain is left out.
 */
static struct distribution estimate(struct moments errors, double samples, double prior_variance)
{
    if (!(errors.weight > 1e-9 && samples > 1e-9))
        return (struct distribution){0, prior_variance};
    double mean = errors.sum / errors.weight;
    double variance = fmax(0, errors.squares / errors.weight - mean * mean);
    double prior = prior_samples * prior_variance;
    double doubt = scepticism * (samples * variance + prior) / (samples + prior_samples) / samples;
    double bias = mean * mean > doubt ? mean - doubt / mean : 0;
    variance += (mean - bias) * (mean - bias);
    return (struct distribution){bias, (samples * variance + prior) / (samples + prior_samples)};
}

/* The claims of one lead time are much alike, so they count as one sample. */
static double samples_at(const struct spread *self, const struct moments *table, int size)
{
    return fmin(table[size].weight, self->counts[size].weight);
}

/* A size that has been seen little borrows from all the others. */
static double prior_variance_of(const struct spread *self, const struct moments *table, double forecast)
{
    double variance =
        (prior_dispersion + prior_rate_error * prior_rate_error * forecast) * forecast / (forecast + 1);
    struct moments all = {0};
    double samples = 0;
    for (int i = 0; i < SIZES; i++) {
        moments_add(&all, table[i], 1);
        samples += samples_at(self, table, i);
    }
    if (!(samples > 1e-9) || forecast <= 1)
        return variance;
    return (samples * all.squares / all.weight + prior_samples * variance) / (samples + prior_samples);
}

/* In claims. `resolution` is the number of independent samples in a lead time. */
static struct distribution error_of(const struct spread *self, const struct moments *table, double forecast,
                                    double prior_variance, double resolution)
{
    double share = 0;
    int size = place(forecast, &share);
    struct distribution lower =
        estimate(table[size], resolution * samples_at(self, table, size), prior_variance);
    struct distribution upper =
        estimate(table[size + 1], resolution * samples_at(self, table, size + 1), prior_variance);
    double scale = scale_of(forecast);
    return (struct distribution){scale * (lower.mean + share * (upper.mean - lower.mean)),
                                 scale * scale *
                                     (lower.variance + share * (upper.variance - lower.variance))};
}

static struct distribution outcome_of(const struct spread *self, const struct moments *table, double forecast)
{
    struct distribution error = error_of(self, table, forecast, prior_variance_of(self, table, forecast), 1);
    double mean = fmax(forecast + error.mean, least_share * forecast);
    return (struct distribution){mean, fmax(error.variance, mean)};
}

struct outlook spread_apply(const struct spread *self, double forecast, double final_rate, double lead_time)
{
    double bias =
        error_of(self, self->rates, forecast, STEPS_PER_LEAD_TIME, STEPS_PER_LEAD_TIME).mean / lead_time;
    return (struct outlook){outcome_of(self, self->counts, forecast),
                            outcome_of(self, self->queues, forecast),
                            fmax(final_rate + bias, least_share * final_rate)};
}
