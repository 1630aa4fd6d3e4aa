#include "plugins/estimators/mpc/blend.h"

#include <gsl/gsl_linalg.h>

/* Each average's span in lead times, and what is believed of its weight before any evidence. */
static const struct {
    double span, weight, spread;
} averages[AVERAGES] = {
    {0.1, 0, 0.1},  {0.3, 0, 0.2},    {1, 0.1, 0.3},    {3, 0.25, 0.4},    {9, 0.25, 0.4},    {27, 0.2, 0.4},
    {81, 0.1, 0.4}, {243, 0.05, 0.4}, {729, 0.03, 0.4}, {2187, 0.01, 0.4}, {6561, 0.01, 0.4},
};

static const double overshoot = 0.5;      /* how far a blend may go beyond all of its averages */
static const double trust_in_season = 10; /* in claims */

static void pass(struct bank *bank, const struct season *season, double lead_time, double until,
                 double claims)
{
    double elapsed = until - bank->time;
    double expected = season_claims(season, bank->time, until);
    for (int i = 0; i < AVERAGES; i++) {
        double spans = fmax(elapsed / (averages[i].span * lead_time), 1e-12);
        double lost = -expm1(-spans);
        bank->claims[i] += lost * (claims / spans - bank->claims[i]);
        bank->expected[i] += lost * (expected / spans - bank->expected[i]);
    }
    bank->time = until;
}

void bank_advance(struct bank *bank, const struct arrivals *arrivals, const struct season *season,
                  double lead_time, double until)
{
    double step = lead_time / STEPS_PER_LEAD_TIME;
    for (uint64_t claim = arrivals_after(arrivals, bank->time); bank->time < until;) {
        double first = fmin(arrivals_time(arrivals, claim), until);
        if (first - bank->time > 1.01 * step)
            pass(bank, season, lead_time, first - step / 2, 0);
        double end = until - bank->time < 1.01 * step ? until : bank->time + step;
        uint64_t after = arrivals_after(arrivals, end);
        pass(bank, season, lead_time, end, (double)(after - claim));
        claim = after;
    }
}

void bank_levels(const struct bank *bank, const struct season *season, double lead_time,
                 double levels[AVERAGES])
{
    for (int i = 0; i < AVERAGES; i++) {
        /* The first claim is no flood. And where a season expects next to nothing, one stray claim must not
         * multiply the next peak. */
        double least_time = fmin(averages[i].span * lead_time / 2, fmax(lead_time / 2, 1));
        levels[i] = season ? (bank->claims[i] + trust_in_season) / (bank->expected[i] + trust_in_season)
                           : bank->claims[i] / fmax(bank->expected[i], least_time);
    }
}

void blend_init(struct blend *blend)
{
    *blend = (struct blend){0};
    for (int i = 0; i < AVERAGES; i++)
        blend->weights[i] = averages[i].weight;
}

double blend_apply(const struct blend *blend, const double values[AVERAGES])
{
    double sum = 0;
    double least = INFINITY;
    double most = 0;
    for (int i = 0; i < AVERAGES; i++) {
        sum += blend->weights[i] * values[i];
        least = fmin(least, values[i]);
        most = fmax(most, values[i]);
    }
    return fmax(least * (1 - overshoot), fmin(sum, most * (1 + overshoot)));
}

/* The variance of the blend's own error, in units of a Poisson count's. */
static double noise_of(const struct blend *blend)
{
    double sum = 1;
    for (int i = 0; i < AVERAGES; i++)
        for (int j = 0; j <= i; j++)
            sum += (i == j ? 1 : 2) * blend->weights[i] * blend->weights[j] * blend->errors[i][j];
    return fmax(sum / (blend->samples + 1), 0.01);
}

/* Ridge regression towards the prior weights, under the condition that they add up to 1. If GSL fails, the
 * weights stay. */
static void solve(struct blend *blend)
{
    double system[AVERAGES][AVERAGES] = {0};
    double free_weights[AVERAGES];
    double correction[AVERAGES];
    double noise = noise_of(blend);
    for (int i = 0; i < AVERAGES; i++) {
        double firmness = 1 / (averages[i].spread * averages[i].spread);
        for (int j = 0; j <= i; j++)
            system[i][j] = blend->errors[i][j] / noise + (i == j ? firmness : 0);
        free_weights[i] = firmness * averages[i].weight;
        correction[i] = 1;
    }
    gsl_matrix_view matrix = gsl_matrix_view_array(&system[0][0], AVERAGES, AVERAGES);
    gsl_vector_view free_view = gsl_vector_view_array(free_weights, AVERAGES);
    gsl_vector_view correction_view = gsl_vector_view_array(correction, AVERAGES);
    if (gsl_linalg_cholesky_decomp1(&matrix.matrix) != GSL_SUCCESS ||
        gsl_linalg_cholesky_svx(&matrix.matrix, &free_view.vector) != GSL_SUCCESS ||
        gsl_linalg_cholesky_svx(&matrix.matrix, &correction_view.vector) != GSL_SUCCESS)
        return;
    double multiplier = (1 - gsl_vector_sum(&free_view.vector)) / gsl_vector_sum(&correction_view.vector);
    for (int i = 0; isfinite(multiplier) && i < AVERAGES; i++)
        blend->weights[i] = free_weights[i] + multiplier * correction[i];
}

void blend_learn(struct blend *blend, const double forecasts[AVERAGES], double outcome, double weight,
                 double kept)
{
    double variance = 1 + fmax(blend_apply(blend, forecasts), forecasts[AVERAGES - 1]);
    for (int i = 0; i < AVERAGES; i++)
        for (int j = 0; j <= i; j++)
            blend->errors[i][j] = kept * blend->errors[i][j] +
                                  weight * (outcome - forecasts[i]) * (outcome - forecasts[j]) / variance;
    blend->samples = kept * blend->samples + weight;
    blend->unsolved += weight;
    if (blend->unsolved >= 0.5) { /* the weights move slowly, so twice in a lead time will do */
        blend->unsolved = 0;
        solve(blend);
    }
}
