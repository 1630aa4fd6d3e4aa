#include "programs/sim/report/plot.h"

#include <math.h>
#include <string.h>

#include "lib/base/text.h"

#define CIRCLE "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z"

const struct pen grey_pen = {"#555", "none", CIRCLE};
static const struct pen grid_pen = {"#e6e6e6", "none"};

struct pen pen_for(size_t index)
{
    /* The colours are Okabe and Ito's. */
    static const char *const colours[] = {"#000000", "#e69f00", "#009e73", "#0072b2",
                                          "#cc79a7", "#56b4e9", "#d55e00"};
    static const char *const dashes[] = {"7 3", "2 2", "8 2 2 2", "none"};
    static const char *const shapes[] = {"M-4-4h8v8h-8z", "M0-5.5l5 9h-10z",
                                         "M0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z", CIRCLE, "M0 5.5l5-9h-10z"};
    return (struct pen){colours[index % ARRAY_SIZE(colours)], dashes[index % ARRAY_SIZE(dashes)],
                        shapes[index % ARRAY_SIZE(shapes)]};
}

void write_text(FILE *file, const char *text)
{
    autofree char *printable = xstrdup(text);
    text_make_printable(printable);
    for (const char *at = printable; *at; at++)
        if (strchr("&<>\"'", *at))
            fprintf(file, "&#%d;", *at);
        else
            fputc(*at, file);
}

void svg_begin(FILE *file, double width, double height, const char *kind, const char *title)
{
    fprintf(file,
            "<svg class=\"%s\" role=\"img\" width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f %.0f\" "
            "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" aria-label=\"",
            kind, width, height, width, height);
    write_text(file, title);
    fputs("\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", file);
}

void svg_end(FILE *file)
{
    fputs("</svg>\n", file);
}

void svg_text(FILE *file, struct point at, const char *attributes, const char *text)
{
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" %s>", at.x, at.y, attributes);
    write_text(file, text);
    fputs("</text>\n", file);
}

void svg_marker(FILE *file, struct point at, struct pen pen, bool filled, const char *tooltip)
{
    fprintf(file,
            "<path %stransform=\"translate(%.1f %.1f)\" d=\"%s\" stroke=\"%s\" stroke-width=\"1.5\" "
            "fill=\"%s\"><title>",
            tooltip ? "class=\"run\" " : "", at.x, at.y, pen.shape, pen.colour, filled ? pen.colour : "#fff");
    write_text(file, tooltip ? tooltip : "");
    fputs("</title></path>\n", file);
}

void svg_line(FILE *file, struct point from, struct point to, struct pen pen)
{
    fprintf(file, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\" stroke-dasharray=\"%s\"/>\n", from.x,
            from.y, to.x, to.y, pen.colour, pen.dashes);
}

/* 1, 2 or 5 times a power of ten, so that about `count` of them make up `range`. */
static double round_step(double range, double count)
{
    double power = pow(10, floor(log10(range / count)));
    double ratio = range / count / power;
    return power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
}

struct axis axis_up_to(double most, const char *title)
{
    most = most > 0 ? most : 1;
    double step = round_step(most, 10);
    return (struct axis){SCALE_LINEAR, 0, ceil(most / step) * step, title};
}

static double share_of(const struct axis *axis, double value)
{
    if (axis->scale == SCALE_LINEAR)
        return (value - axis->from) / (axis->to - axis->from);
    return log(fmax(value, fmin(axis->from, axis->to)) / axis->from) / log(axis->to / axis->from);
}

struct point plot_place(const struct plot *plot, struct point value)
{
    return (struct point){plot->left + plot->width * share_of(&plot->x, value.x),
                          plot->top + plot->height * (1 - share_of(&plot->y, value.y))};
}

static void draw_tick(const struct plot *plot, const struct axis *axis, double value)
{
    char label[32];
    double shown = axis->scale == SCALE_HIT_RATE ? 1 - value : value;
    snprintf(label, sizeof label, axis->scale == SCALE_LINEAR ? "%.10g" : "%.10g%%",
             axis->scale == SCALE_LINEAR ? shown : 100 * shown);
    struct point at = plot_place(plot, (struct point){value, value});
    double bottom = plot->top + plot->height;
    if (axis == &plot->x) {
        svg_line(plot->file, (struct point){at.x, plot->top}, (struct point){at.x, bottom}, grid_pen);
        if (!axis->bare)
            svg_text(plot->file, (struct point){at.x, bottom + 15}, "text-anchor=\"middle\"", label);
    } else {
        svg_line(plot->file, (struct point){plot->left, at.y}, (struct point){plot->left + plot->width, at.y},
                 grid_pen);
        svg_text(plot->file, (struct point){plot->left - 5, at.y + 4}, "text-anchor=\"end\"", label);
    }
}

static void draw_ticks(const struct plot *plot, const struct axis *axis)
{
    double least = fmin(axis->from, axis->to);
    double most = fmax(axis->from, axis->to);
    double room = axis == &plot->x ? plot->width / 55 : plot->height / 28;
    if (axis->scale == SCALE_LINEAR) {
        double step = round_step(most, room);
        for (int i = 0; i * step <= most * (1 + 1e-9); i++)
            draw_tick(plot, axis, i * step);
        return;
    }
    static const double multiples[] = {1, 5, 2};
    size_t kinds = 3 * log10(most / least) <= room ? 3 : 2 * log10(most / least) <= room / 2 ? 2 : 1;
    for (int power = 0; pow(10, power) * 10 > least; power--)
        for (size_t i = 0; i < kinds; i++) {
            double value = multiples[i] * pow(10, power);
            if (value >= least * (1 - 1e-9) && value <= most * (1 + 1e-9))
                draw_tick(plot, axis, value);
        }
}

void plot_frame(const struct plot *plot)
{
    draw_ticks(plot, &plot->x);
    draw_ticks(plot, &plot->y);
    fprintf(plot->file,
            "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"none\" stroke=\"#555\"/>\n",
            plot->left, plot->top, plot->width, plot->height);
    if (plot->x.title)
        svg_text(plot->file, (struct point){plot->left + plot->width / 2, plot->top + plot->height + 33},
                 "text-anchor=\"middle\"", plot->x.title);
    if (plot->y.title)
        svg_text(plot->file, (struct point){-plot->top - plot->height / 2, plot->left - 50},
                 "text-anchor=\"middle\" transform=\"rotate(-90)\"", plot->y.title);
}

/* An inner <svg> cuts off what lies outside of it. The caller adds the path's attributes and ends both. */
static void begin_path(const struct plot *plot, const struct point *values, size_t count)
{
    fprintf(plot->file, "<svg x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"><path d=\"", plot->left,
            plot->top, plot->width, plot->height);
    for (size_t i = 0; i < count; i++) {
        struct point at = plot_place(plot, values[i]);
        fprintf(plot->file, "%s%.1f %.1f", i ? " " : "M", at.x - plot->left, at.y - plot->top);
    }
}

void plot_line(const struct plot *plot, const struct point *values, size_t count, struct pen pen,
               double width)
{
    begin_path(plot, values, count);
    fprintf(plot->file,
            "\" fill=\"none\" stroke=\"%s\" stroke-dasharray=\"%s\" stroke-width=\"%g\" "
            "stroke-linejoin=\"round\"/></svg>\n",
            pen.colour, pen.dashes, width);
}

void plot_area(const struct plot *plot, const struct point *values, size_t count, const char *colour,
               double opacity)
{
    if (!count)
        return;
    begin_path(plot, values, count);
    fprintf(plot->file, "V%.1fH%.1fz\" fill=\"%s\" fill-opacity=\"%g\"/></svg>\n", plot->height,
            plot_place(plot, values[0]).x - plot->left, colour, opacity);
}
