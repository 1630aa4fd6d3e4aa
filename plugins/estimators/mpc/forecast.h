/* Forecasts demand, with its uncertainty. Several models run side by side: one without a season, and one for
 * each resolution at which a period is sought. They learn one lead time behind the present, where the outcome
 * of each forecast is known, and the one that has erred least is used. */
#pragma once

#include "plugins/estimators/mpc/blend.h"
#include "plugins/estimators/mpc/spread.h"

enum {
    SEASONS = 3
};

struct model {
    const struct season *season; /* NULL for the plain one */
    struct bank bank;
    struct blend blend;
    struct spread
        spreads[2]; /* the second is for the quiet times beside a peak, which may come early or late */
    double age;
    double calm_forecast;    /* the last one while the starts kept up */
    double loss, plain_loss; /* recent squared errors: its own, and the plain model's at the same times */
};

struct forecast {
    struct arrivals arrivals;
    struct season seasons[SEASONS];
    struct model models[1 + SEASONS];
    double last_claim; /* of those that were learned from */
    double backlog;    /* of starts, had each of those claims caused one */
    bool seasonal;     /* periods are sought */

    /* From the last update. */
    const struct model *chosen;
    double lead_time, lead_time_deviation;
    double level;
};

/* `origin` is before every claim. */
void forecast_init(struct forecast *forecast, double origin, bool seasonal);
void forecast_clear(struct forecast *forecast);
void forecast_update(struct forecast *forecast, const struct warmcell_observation *seen,
                     const struct lead_time *lead_time);

/* The claims expected in a span of the future. */
double forecast_claims(const struct forecast *forecast, double from, double to);
/* For a stock that is set at some time from `from` to `to`: the outlook at the busiest of them. */
struct outlook forecast_outlook(const struct forecast *forecast, double from, double to);
/* 0 when no season is in use. */
double forecast_period(const struct forecast *forecast);

/* The share of a memory that is left after `elapsed` with so many claims. It lasts many lead times, several
 * periods, an hour and some thousand claims, so a lull erases nothing. While it is young it is shorter, so
 * that first impressions fade. */
double memory_kept(double lead_time, double period, double age, double elapsed, double claims);
