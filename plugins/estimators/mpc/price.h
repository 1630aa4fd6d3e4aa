/* The price of a miss at which the pool meets its hit goal. One price for all times is what makes the whole
 * cheapest: stock goes where it saves the most misses. */
#pragma once

#include "lib/estimator/estimator.h"
#include "plugins/estimators/mpc/curves.h"

enum {
    PRICES = 112
};

/* All zero to begin with. */
struct price {
    /* What the forecasts of the past expected: claims, and the misses at each price of a geometric scale. */
    double claims;
    double misses[PRICES];
    double lumps; /* of the claims: the sum of the deviations of their queues */
    double time;
    double age;

    double debt; /* real misses beyond those that the goal allows */
};

/* The outlook behind `curves` stands for `elapsed`. `kept` is the share of the past that is remembered. */
void price_expect(struct price *price, const struct grid *grid, const struct curves *curves,
                  const struct outlook *outlook, double elapsed, double kept);
void price_forget_forecasts(struct price *price);
void price_book(struct price *price, double claims, double misses, double hit_goal, double lead_time);
/* In seconds of an idle sandbox. */
double price_of_a_miss(const struct price *price, double hit_goal, double lead_time);
