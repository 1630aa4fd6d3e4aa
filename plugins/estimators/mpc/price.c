#include "plugins/estimators/mpc/price.h"

static const double lowest_price = 1e-3;
static const double prices_per_decade = 9;
static const double repayment_seconds = 600;
static const double repayment_lead_times = 10;
static const double lumps_of_timeout = 5;
static const double most_debt = 5; /* either way, in units of debt_scale(); it is the anti-windup */

static double price_at(double index)
{
    return lowest_price * pow(10, index / prices_per_decade);
}

/* The levels on the lower convex hull of misses against idle sandboxes: those that are best at some price. */
static int find_hull(const struct grid *grid, const struct curves *curves, int *hull)
{
    const double *idle = curves->idle;
    const double *misses = curves->misses;
    int count = 0;
    for (int i = 0; i < grid->count; i++) {
        for (; count > 1; count--) {
            int a = hull[count - 2];
            int b = hull[count - 1];
            if ((misses[b] - misses[a]) * (idle[i] - idle[a]) < (misses[i] - misses[a]) * (idle[b] - idle[a]))
                break;
        }
        hull[count++] = i;
    }
    return count;
}

void price_expect(struct price *self, const struct grid *grid, const struct curves *curves,
                  const struct outlook *outlook, double elapsed, double kept)
{
    int hull[MOST_LEVELS] = {0};
    int count = find_hull(grid, curves, hull);
    double ratio = price_at(1) / lowest_price;
    double price = lowest_price;
    for (int i = 0, at = 0; i < PRICES; i++) {
        while (at + 1 < count && curves->idle[hull[at + 1]] - curves->idle[hull[at]] <=
                                     price * (curves->misses[hull[at]] - curves->misses[hull[at + 1]]))
            at++;
        self->misses[i] = kept * self->misses[i] + elapsed * curves->misses[hull[at]];
        price *= ratio;
    }
    self->claims = kept * self->claims + elapsed * outlook->rate;
    self->lumps = kept * self->lumps + elapsed * outlook->rate * sqrt(outlook->queue.variance);
    self->time = kept * self->time + elapsed;
    self->age += elapsed;
}

void price_forget_forecasts(struct price *self)
{
    *self = (struct price){.debt = fmin(self->debt, 0)};
}

/* A little under what the goal allows, so that chance is more often on the right side of it. */
static double aimed_misses(double hit_goal)
{
    return 1 - hit_goal - fmin(0.1 * (1 - hit_goal), 0.002);
}

/* The debt at which the share of misses that is aimed at falls by a factor of e. Where misses come in lumps,
 * one lump says little about the forecast, so it is paid off slowly. */
static double debt_scale(const struct price *self, double hit_goal, double lead_time)
{
    if (!(self->claims > 0))
        return lumps_of_timeout;
    double allowed = (1 - hit_goal) * self->claims / self->time *
                     fmax(repayment_seconds, repayment_lead_times * lead_time);
    return fmax(allowed, lumps_of_timeout * fmax(1, self->lumps / self->claims));
}

void price_book(struct price *self, double claims, double misses, double hit_goal, double lead_time)
{
    double most = most_debt * debt_scale(self, hit_goal, lead_time);
    self->debt = fmax(-most, fmin(self->debt + misses - aimed_misses(hit_goal) * claims, most));
}

double price_of_a_miss(const struct price *self, double hit_goal, double lead_time)
{
    /* Credit is spent only once there is much of it. */
    double debt = fmax(-most_debt, fmin(self->debt / debt_scale(self, hit_goal, lead_time), most_debt));
    double share = aimed_misses(hit_goal) * exp(debt > 0 ? -debt : debt * debt / most_debt);
    double allowed = share * self->claims + self->misses[PRICES - 1];
    int index = 0;
    while (index < PRICES - 1 && self->misses[index] > allowed)
        index++;
    if (index == 0)
        return lowest_price;
    return price_at(index -
                    (allowed - self->misses[index]) / (self->misses[index - 1] - self->misses[index]));
}
