#include "programs/sim/report/report.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/text.h"
#include "programs/sim/report/figures.h"
#include "programs/sim/results.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>Warm pool estimators compared</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>\n"
    "body { max-width: 860px; margin: 2em auto; padding: 0 1em; color: #111; background: #fff;\n"
    "       font: 15px/1.5 Helvetica, Arial, sans-serif; overflow-wrap: anywhere }\n"
    "h1 { font-size: 1.6em } h2 { font-size: 1.2em; margin-top: 2em; break-after: avoid }\n"
    ".table { overflow-x: auto; margin: 1em 0 }\n"
    "table { border-collapse: collapse; border-block: 2px solid #111; font-size: 13px;\n"
    "        font-variant-numeric: tabular-nums; overflow-wrap: normal }\n"
    "th, td { padding: 3px 9px; text-align: left } th { border-bottom: 1px solid #111; vertical-align: "
    "bottom }\n"
    ".number { text-align: right } tr.group td { border-top: 1px solid #ccc }\n"
    "dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 1.5em } dt { color: #555 } dd { "
    "margin: 0 }\n"
    "figure { margin: 1.5em 0; break-inside: avoid } figure > svg { max-width: 100%; height: auto }\n"
    "figcaption { font-size: 13px; color: #333 } figcaption a { white-space: nowrap }\n"
    "@media print { figcaption a { display: none } }\n"
    "</style>\n<h1>Warm pool estimators compared</h1>\n";

static const char method[] = "<h2>Method</h2>\n"
                             "<p>Each run plays a trace through warmcell's own engine and the estimator's "
                             "plugin, on a virtual clock. An\n"
                             "estimator sees only the past, and is not told the lead time, which is how long "
                             "a sandbox takes to start. A\n"
                             "<b>hit</b> is a claim that finds a ready sandbox; any other waits. <b>Cost</b> "
                             "is the time that sandboxes\n"
                             "spend ready and unclaimed from the end of the warm-up to the last claim, plus "
                             "the start time of each one that\n"
                             "is discarded in that span. <b>vs_fixed</b> divides it by the cost of the fixed "
                             "pool that has as many hits,\n"
                             "chosen in hindsight and interpolated between two sizes. Under 1 beats every "
                             "fixed size. Read it with the hit\n"
                             "rate, since to miss a whole burst is cheap.</p>\n"
                             "<p>Made by warmcell " WARMCELL_VERSION ".</p>\n";

/* The figures need no script. This one only offers each as a file. */
static const char script[] =
    "<script>\n"
    "document.querySelectorAll('figure').forEach((figure, index) => {\n"
    "  const text = new XMLSerializer().serializeToString(figure.querySelector('svg'));\n"
    "  const link = document.createElement('a');\n"
    "  link.href = URL.createObjectURL(new Blob([text], {type: 'image/svg+xml'}));\n"
    "  link.download = `figure-${index + 1}.svg`;\n"
    "  link.textContent = 'Save as SVG';\n"
    "  figure.querySelector('figcaption').append(' ', link);\n"
    "});\n"
    "</script>\n</html>\n";

PRINTF(3, 4) static void write_element(FILE *file, const char *tag, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *text = xvformat(format, arguments);
    va_end(arguments);
    fprintf(file, "<%s>", tag);
    write_text(file, text);
    fprintf(file, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

/* A rule parts each `group` of rows. */
static void write_table(FILE *file, const char *id, const struct strv *cells, size_t columns, size_t group)
{
    size_t first_number = 1;
    while (strcmp(cells->items[first_number - 1], "estimator") != 0)
        first_number++;
    fprintf(file, "<div class=\"table\"><table id=\"%s\">\n", id);
    for (size_t i = 0; i < cells->count; i++) {
        size_t row = i / columns;
        if (i % columns == 0)
            fputs(row > 1 && (row - 1) % group == 0 ? "<tr class=\"group\">" : "<tr>", file);
        autofree char *tag =
            xformat("%s%s", row ? "td" : "th", i % columns < first_number ? "" : " class=\"number\"");
        write_element(file, tag, "%s", cells->items[i]);
    }
    fputs("</table></div>\n", file);
}

static struct unit_text limit_text(uint32_t limit)
{
    struct unit_text result = {"none"};
    if (limit != WARMCELL_NO_LIMIT)
        snprintf(result.text, sizeof result.text, "%u", limit);
    return result;
}

static void write_setup(const struct study *study, FILE *file)
{
    const struct pool_limits *limits = &study->base.limits;
    fputs("<dl>\n", file);
    for (size_t i = 0; i < study->trace_count; i++) {
        const struct trace *trace = &study->traces[i * study->seeds.count];
        write_element(file, "dt", "Trace");
        write_element(file, "dd", "%s: %zu claims over %s", trace->name, trace->claims.count,
                      format_duration(trace_span(trace)).text);
    }
    autofree char *lead_times = text_join(strv_items(&study->lead_texts));
    write_element(file, "dt", "Lead time");
    write_element(file, "dd", "%s", lead_times);
    write_element(file, "dt", "Warm-up");
    write_element(file, "dd", "%s, played but not scored", format_duration(study->base.warmup).text);
    write_element(file, "dt", "Pool");
    write_element(file, "dd", "%s: min %u, max %s, capacity %s, limit on starts %s", study->base.pool,
                  limits->min, limit_text(limits->max).text, limit_text(limits->capacity).text,
                  limit_text(limits->max_starting).text);

    autostrv struct strv parts = {0};
    for (size_t i = 0; i < study->seeds.count; i++)
        strv_addf(&parts, "%" PRId64, study->seeds.items[i]);
    autofree char *seeds = text_join(strv_items(&parts));
    write_element(file, "dt", "Seed");
    write_element(file, "dd", "%s", seeds);
    fputs("</dl>\n", file);
}

static void write_tables(const struct study *study, FILE *file)
{
    autostrv struct strv cells = {0};
    size_t candidates = study->candidates.count;
    write_element(file, "h2", "Results");
    if (study->run_count > candidates) {
        write_table(file, "summary", &cells, results_summary_table(study, &cells), candidates);
        strv_clear(&cells);
    }
    write_table(file, "runs", &cells, results_table(study, &cells), candidates);
    for (const struct run *run = study->runs; run < study->runs + study->run_count; run++)
        if (run->result->score.estimator_errors)
            write_element(file, "p",
                          "%s failed or gave an absurd answer %" PRIu64 " times on %s, lead time %s.",
                          run->candidate->label, run->result->score.estimator_errors,
                          run->scenario.trace->name, run->scenario.lead_time.text);
}

static void write_figures(const struct study *study, const struct run *runs, size_t *number, FILE *file)
{
    size_t per_goal = study->seeds.count * study->candidates.count;
    write_element(file, "h2", "%s, lead time %s", runs->scenario.trace->name, runs->scenario.lead_time.text);
    fputs("<figure>\n", file);
    figure_frontier(study, runs, file);
    write_element(
        file, "figcaption",
        "Figure %zu. Cost against hit rate. A mark under the line of the fixed pools is cheaper than any "
        "fixed pool with as many hits. A run with no miss is at the right edge.%s",
        ++*number, study->seeds.count > 1 ? " Each seed has its own line and marks." : "");
    for (const struct run *run = runs; run < runs + study->hit_goal_count * per_goal; run += per_goal) {
        autofree char *setting = xformat("a goal of %g%% and seed %" PRIu64,
                                         100 * run->scenario.limits.hit_goal, run->scenario.seed);
        fputs("</figure>\n<figure>\n", file);
        figure_timeline(study, run, file);
        write_element(
            file, "figcaption",
            "Figure %zu. The demand and each pool over time, for %s, in steps of %s. The line is the "
            "target, the area is the ready sandboxes, and a red tick is a step with a miss.%s",
            ++*number, setting, format_duration(run->plot->step).text,
            run->scenario.warmup ? " The warm-up is shaded." : "");
        fputs("</figure>\n<figure>\n", file);
        figure_waits(study, run, file);
        write_element(file, "figcaption",
                      "Figure %zu. The waits, for %s. Each line starts at the share of misses.", ++*number,
                      setting);
    }
    fputs("</figure>\n", file);
}

void report_write(const struct study *study, FILE *file)
{
    size_t per_section = study->hit_goal_count * study->seeds.count * study->candidates.count;
    size_t figures = 0;
    fputs(head, file);
    write_setup(study, file);
    write_tables(study, file);
    for (size_t i = 0; i < study->run_count; i += per_section)
        write_figures(study, &study->runs[i], &figures, file);
    fputs(method, file);
    fputs(script, file);
}
