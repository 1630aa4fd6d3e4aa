/* Plots in SVG. Each carries its own styling, so it can be saved and used alone. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "lib/base/memory.h"

enum scale {
    SCALE_LINEAR,
    SCALE_SHARE,    /* logarithmic, in per cent */
    SCALE_HIT_RATE, /* logarithmic in the share of misses, which is the value; its `to` stands for none */
};

struct axis {
    enum scale scale;
    double from, to;
    const char *title; /* may be NULL */
    bool bare;         /* no labels at its ticks */
};

struct plot {
    FILE *file;
    double left, top, width, height;
    struct axis x, y;
};

struct point {
    double x, y;
};

/* One of a series of looks that differ in shape and dashes too, for print and for colour-blind readers. */
struct pen {
    const char *colour;
    const char *dashes;
    const char *shape;
};

struct pen pen_for(size_t index);
extern const struct pen grey_pen;

/* Any bytes become plain text, also inside a quoted attribute. */
void write_text(FILE *file, const char *text);
void svg_begin(FILE *file, double width, double height, const char *kind, const char *title);
void svg_end(FILE *file);
/* `attributes` is trusted, and `text` is not. */
void svg_text(FILE *file, struct point at, const char *attributes, const char *text);
void svg_marker(FILE *file, struct point at, struct pen pen, bool filled, const char *tooltip);
void svg_line(FILE *file, struct point from, struct point to, struct pen pen);

/* From 0 to a round number that is at least `most`. */
struct axis axis_up_to(double most, const char *title);
void plot_frame(const struct plot *plot);
/* Where a value is drawn. */
struct point plot_place(const struct plot *plot, struct point value);
/* These leave out what is beyond the frame. */
void plot_line(const struct plot *plot, const struct point *values, size_t count, struct pen pen,
               double width);
void plot_area(const struct plot *plot, const struct point *values, size_t count, const char *colour,
               double opacity);
