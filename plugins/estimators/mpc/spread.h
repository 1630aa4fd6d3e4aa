/* How outcomes have spread around forecasts of each size. After a lull they spread otherwise than in a burst.
 */
#pragma once

enum {
    SIZES = 28
};

struct moments {
    double weight, sum, squares;
};

struct distribution {
    double mean, variance;
};

/* What a stock that is set now will meet, one lead time later. */
struct outlook {
    struct distribution count; /* the claims until then */
    struct distribution queue; /* the same, as a claim that comes then finds it: claims bring more claims */
    double rate;               /* of claims then */
};

/* The errors of forecasts near each power of two, in standard deviations of a Poisson count. All zero to
 * begin with. */
struct spread {
    struct moments counts[SIZES]; /* weighted by time, in lead times */
    struct moments rates[SIZES];  /* the same; in claims to a lead time */
    struct moments queues[SIZES]; /* weighted by claim */
};

void spread_fade(struct spread *spread, double kept);
/* Adds to one of the tables. `outcomes` are in claims. */
void spread_learn(struct moments table[SIZES], double forecast, struct moments outcomes);
/* `forecast` is of the claims in a lead time, and `final_rate` of their rate at its end. */
struct outlook spread_apply(const struct spread *spread, double forecast, double final_rate,
                            double lead_time);

static inline struct moments moments_of(double value, double weight)
{
    return (struct moments){weight, weight * value, weight * value * value};
}

static inline void moments_add(struct moments *to, struct moments from, double share)
{
    to->weight += share * from.weight;
    to->sum += share * from.sum;
    to->squares += share * from.squares;
}
