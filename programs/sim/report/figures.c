#include "programs/sim/report/figures.h"

#include <math.h>
#include <string.h>

enum {
    WIDTH = 820,
    LEFT = 72,
    TOP = 14,
    BELOW = 44, /* room for the ticks and the title of an x axis */
    HEIGHT = 290,
    BESIDE_LEGEND = 510,
    LEGEND_ROW = 20,
    LONGEST_LABEL = 30,
    STRIP = 84,
    STRIP_GAP = 26,
};

static const char miss_colour[] = "#d55e00";

static char *label_of(const struct candidate *candidate)
{
    return xformat("%s%s", candidate->label, candidate->sized_in_hindsight ? " (hindsight)" : "");
}

static struct plot beside_legend(const struct study *study, FILE *file, const char *kind, const char *title)
{
    svg_begin(file, WIDTH, TOP + fmax(HEIGHT + BELOW, (double)(study->candidates.count + 4) * LEGEND_ROW),
              kind, title);
    return (struct plot){file, LEFT, TOP, BESIDE_LEGEND, HEIGHT};
}

/* Returns where its sample goes. */
static struct point legend_entry(FILE *file, size_t row, const char *label)
{
    struct point at = {LEFT + BESIDE_LEGEND + 36, TOP + 10 + (double)row * LEGEND_ROW};
    autofree char *squeeze =
        xformat("textLength=\"%.0f\" lengthAdjust=\"spacingAndGlyphs\"", WIDTH - at.x - 22);
    svg_text(file, (struct point){at.x + 19, at.y + 4}, strlen(label) > LONGEST_LABEL ? squeeze : "", label);
    return at;
}

static void legend_line(FILE *file, size_t row, const char *label, struct pen pen)
{
    struct point at = legend_entry(file, row, label);
    fputs("<g stroke-width=\"1.8\">", file);
    svg_line(file, (struct point){at.x - 14, at.y}, (struct point){at.x + 14, at.y}, pen);
    fputs("</g>", file);
}

static struct point cost_point(const struct run *run, uint64_t hits, double cost)
{
    double mean = run_mean_cost(run, cost);
    return (struct point){1 - (double)hits / (double)run->result->score.claims, isnan(mean) ? 0 : mean};
}

static struct point run_point(const struct run *run)
{
    return cost_point(run, run->result->score.hits, (double)run->result->score.cost);
}

/* Around the runs and their goals, and high enough for the fixed pools that they are compared with. */
static void fit_frontier_axes(struct plot *plot, const struct run *runs, size_t count)
{
    double most_missed = 0;
    double least_missed = 1;
    double dearest = 0;
    for (const struct run *run = runs; run < runs + count; run++) {
        struct point point = run_point(run);
        double allowed = 1 - run->scenario.limits.hit_goal;
        most_missed = fmax(most_missed, fmax(point.x, allowed));
        least_missed =
            fmin(least_missed, fmin(fmax(point.x, 1 / (double)run->result->score.claims), allowed));
        dearest = fmax(dearest, point.y / (run->result->vs_fixed > 0 ? fmin(1, run->result->vs_fixed) : 1));
    }
    plot->x = (struct axis){SCALE_HIT_RATE, fmin(1, 4 * most_missed), least_missed / 4,
                            "hit rate (logarithmic in the share of misses)"};
    plot->y = axis_up_to(1.25 * dearest, "cost (mean idle sandboxes)");
}

static void draw_fixed_pools(const struct plot *plot, const struct run *run, double width)
{
    const struct result *result = run->result;
    struct point points[FRONTIER_POINTS];
    for (size_t i = 0; i < result->frontier_count; i++)
        points[i] = cost_point(run, result->frontier[i].hits, result->frontier[i].cost);
    fputs("<g class=\"fixed-pools\">", plot->file);
    plot_line(plot, points, result->frontier_count, grey_pen, width);
    fputs("</g>", plot->file);
}

void figure_frontier(const struct study *study, const struct run *runs, FILE *file)
{
    static const struct pen goal_pen = {"#888", "3 3"};
    size_t candidates = study->candidates.count;
    size_t per_goal = study->seeds.count * candidates;
    size_t count = study->hit_goal_count * per_goal;
    struct plot plot = beside_legend(study, file, "frontier", "Cost against hit rate");
    fit_frontier_axes(&plot, runs, count);
    plot_frame(&plot);
    for (size_t i = 0; i < per_goal; i += candidates)
        draw_fixed_pools(&plot, &runs[i], study->seeds.count > 1 ? 0.8 : 1.6);
    for (size_t i = 0; i < study->hit_goal_count; i++) {
        double allowed = 1 - study->hit_goals[i];
        plot_line(&plot, (struct point[]){{allowed, 0}, {allowed, plot.y.to}}, 2, goal_pen, 1);
    }
    for (size_t i = 0; i < count; i++) {
        const struct run *run = &runs[i];
        double goal = run->scenario.limits.hit_goal;
        autofree char *tooltip = xformat("%s, goal %g%%: hit rate %.2f%%, cost %.4g", run->candidate->label,
                                         100 * goal, 100 * run_hit_rate(run), run_point(run).y);
        svg_marker(file, plot_place(&plot, run_point(run)), pen_for(i % candidates),
                   run_hit_rate(run) >= goal, tooltip);
    }

    for (size_t i = 0; i < candidates; i++) {
        autofree char *label = label_of(runs[i].candidate);
        svg_marker(file, legend_entry(file, i, label), pen_for(i), true, NULL);
    }
    svg_marker(file, legend_entry(file, candidates + 1, "hollow: under its goal"), grey_pen, false, NULL);
    legend_line(file, candidates + 2, "fixed pools of each size", grey_pen);
    legend_line(file, candidates + 3, "goal", goal_pen);
    svg_end(file);
}

void figure_waits(const struct study *study, const struct run *runs, FILE *file)
{
    struct plot plot =
        beside_legend(study, file, "waits", "The share of claims that waited at least so long");
    double claims = (double)runs->result->score.claims;
    double longest = 0;
    for (size_t i = 0; i < study->candidates.count; i++)
        longest = fmax(longest, seconds_of((double)runs[i].result->max_wait));
    plot.x = axis_up_to(longest, "wait (s)");
    plot.y = (struct axis){SCALE_SHARE, fmin(0.01, 0.7 / claims), 1, "claims that waited at least so long"};
    plot_frame(&plot);

    for (size_t i = 0; i < study->candidates.count; i++) {
        const struct result *result = runs[i].result;
        struct point points[WAIT_POINTS + 2] = {{seconds_of((double)result->max_wait), 0}};
        size_t count = 1;
        for (const struct wait_point *point = result->waits; point < result->waits + result->wait_count;
             point++)
            points[count++] = (struct point){seconds_of((double)point->wait), (double)point->claims / claims};
        points[count] = (struct point){0, points[count - 1].y};
        plot_line(&plot, points, count + 1, pen_for(i), 1.8);
        autofree char *name = label_of(runs[i].candidate);
        autofree char *label = xformat("%s%s", name, result->wait_count ? "" : ": no waits");
        legend_line(file, i, label, pen_for(i));
    }
    svg_end(file);
}

enum quantity {
    CLAIM_RATE,
    MEAN_READY,
    TARGET
};

/* One for each row but the first, at the middle of its step. Returns the largest value. */
static double trace_quantity(const struct series *series, enum quantity quantity, double unit,
                             struct point *points)
{
    double most = 0;
    for (size_t i = 1; i < series->count; i++) {
        const struct series_row *row = &series->rows[i];
        double claims = row->claims + (i == 1 ? row[-1].claims : 0);
        const double values[] = {claims / seconds_of((double)series->step), row->mean_ready, row->target};
        points[i - 1] = (struct point){(double)(row->time + row[-1].time) / 2 / unit, values[quantity]};
        most = fmax(most, values[quantity]);
    }
    return most;
}

static void begin_strip(const struct plot *plot, const char *title, double warmup)
{
    plot_area(plot, (struct point[]){{0, plot->y.to}, {warmup, plot->y.to}}, warmup > 0 ? 2 : 0, "#000",
              0.06);
    plot_frame(plot);
    svg_text(plot->file, (struct point){plot->left, plot->top - 6}, "font-weight=\"bold\"", title);
}

static void mark_misses(const struct plot *plot, const struct series *series, double unit)
{
    fprintf(plot->file, "<path class=\"misses\" stroke=\"%s\" stroke-width=\"1.2\" d=\"", miss_colour);
    for (const struct series_row *row = series->rows; row < series->rows + series->count; row++)
        if (row->hits < row->claims)
            fprintf(plot->file, "M%.1f %.1fv7",
                    plot_place(plot, (struct point){(double)row->time / unit, 0}).x, plot->top);
    fputs("\"/>\n", plot->file);
}

void figure_timeline(const struct study *study, const struct run *runs, FILE *file)
{
    size_t candidates = study->candidates.count;
    int64_t span = runs->plot->span;
    double unit = (double)(span > 5 * HOUR ? HOUR : span > 5 * MINUTE ? MINUTE : SECOND);
    const char *title = span > 5 * HOUR ? "time (h)" : span > 5 * MINUTE ? "time (min)" : "time (s)";
    double warmup = (double)runs->scenario.warmup / unit;
    size_t count = runs->plot->count - 1;
    autofree struct point *points = xcalloc(count + 1, sizeof *points);
    double most = 0;
    for (size_t i = 0; i < candidates; i++) {
        most = fmax(most, trace_quantity(runs[i].plot, TARGET, unit, points));
        most = fmax(most, trace_quantity(runs[i].plot, MEAN_READY, unit, points));
    }

    svg_begin(file, WIDTH, (double)(candidates + 1) * (STRIP + STRIP_GAP) + BELOW, "timeline",
              "The demand and each pool over time");
    struct plot plot = {file, LEFT, STRIP_GAP, WIDTH - LEFT - 20, STRIP};
    plot.x = (struct axis){SCALE_LINEAR, 0, span ? (double)span / unit : 1, .bare = true};
    plot.y = axis_up_to(trace_quantity(runs->plot, CLAIM_RATE, unit, points), "claims / s");
    begin_strip(&plot, "demand", warmup);
    plot_area(&plot, points, count, grey_pen.colour, 0.9);

    plot.y = axis_up_to(1.1 * most, "sandboxes");
    for (size_t i = 0; i < candidates; i++) {
        struct pen pen = {pen_for(i).colour, "none"};
        plot.top += STRIP + STRIP_GAP;
        plot.x.bare = i + 1 < candidates;
        plot.x.title = plot.x.bare ? NULL : title;
        autofree char *label = label_of(runs[i].candidate);
        begin_strip(&plot, label, warmup);
        trace_quantity(runs[i].plot, MEAN_READY, unit, points);
        plot_area(&plot, points, count, pen.colour, 0.3);
        trace_quantity(runs[i].plot, TARGET, unit, points);
        plot_line(&plot, points, count, pen, 1);
        mark_misses(&plot, runs[i].plot, unit);
    }
    svg_end(file);
}
