#include "programs/cli/study.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/path.h"
#include "programs/cli/output.h"
#include "programs/sim/report/report.h"

static void parse(const struct command *self, char **argv, const struct flag *own,
                  struct study_options *options)
{
    struct study_request *request = &options->request;
    const struct flag shared[] = {
        {"--warmup", "D", "play the claims before this time, but do not score them",
         .duration = &request->warmup},
        {"--config", "F", "take the bounds, the goal and the estimator's options from a pool",
         .text = &request->config},
        {"--pool", "P", "the pool of the config, and of a recording", .text = &request->pool},
        {"--lease", "D", "how long a claim with no duration keeps its sandbox; by default no time",
         .duration = &request->lease},
        {"--time-column", "C", "the column with the time, if its name does not tell",
         .text = &request->time_column},
        {"--time-unit", "U", "of numbers in the trace: s (the default), ms, us or ns",
         .text = &request->time_unit},
        {"--series", "F", "write the pool's state over time as CSV", .text = &options->series},
        {"--series-step", "D", "between its rows; by default 1s", .duration = &request->series_step},
        {"--timing", NULL, "also report how long decisions took", .toggle = &request->timed},
        {"--patience", "D", "with an estimator that does not answer; by default 10s",
         .duration = &request->call_timeout},
        FLAG_JSON(&options->json),
        {0},
    };
    size_t count = 0;
    while (own[count].name)
        count++;
    autofree struct flag *flags = xcalloc(count + ARRAY_SIZE(shared), sizeof *flags);
    memcpy(mempcpy(flags, own, count * sizeof *own), shared, sizeof shared);

    request->warmup = request->lease = request->series_step = request->call_timeout = UNSET;
    command_parse(self, argv, flags);
    STRV_ADD(&request->traces, options->trace);
    STRV_ADD(&request->lead_times, options->lead_time);
    STRV_ADD(&request->estimators, options->estimator);
    STRV_ADD(&request->hit_goals, options->hit_goal);
    STRV_ADD(&request->seeds, options->seed);
    if (!request->traces.count || !request->lead_times.count)
        command_misused(self, "%s is required", request->traces.count ? "--lead-time" : "--trace");
    request->with_series = options->series;
    request->with_plots = options->report;
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a;
    struct stat b;
    return other && stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Before the work, which may be long. The file is left as it is until there is something to put there. */
static int check_output(const struct study_request *request, const char *path, struct error *err)
{
    if (!path)
        return 0;
    bool is_input = is_same_file(path, request->config);
    for (size_t i = 0; i < request->traces.count; i++)
        is_input |= is_same_file(path, request->traces.items[i]);
    if (is_input)
        return error_set(err, EINVAL, "%s is an input, and would be overwritten", path);

    struct stat info;
    bool exists = stat(path, &info) == 0;
    autofree char *absolute = path_absolute(path);
    autofree char *folder = path_parent(absolute);
    if (exists && S_ISDIR(info.st_mode))
        return error_set(err, EISDIR, "cannot write %s: it is a folder", path);
    return access(exists ? path : folder, W_OK) < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

static int write_output(const struct study *study, const char *path,
                        void (*fill)(const struct study *study, FILE *file), struct error *err)
{
    FILE *file = path ? fopen(path, "we") : NULL;
    if (!file)
        return path ? error_errno(err, "cannot write %s", path) : 0;
    fill(study, file);
    bool failed = ferror(file);
    return fclose(file) != 0 || failed ? error_errno(err, "cannot write %s", path) : 0;
}

static void print_results(const struct study *study, bool json)
{
    if (json) { /* with more digits than print_json(), so that every microsecond of a sum shows */
        json_auto_t *document = study->request->sweeps ? results_json(study) : results_run_json(study->runs);
        json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        putchar('\n');
        return;
    }
    autostrv struct strv cells = {0};
    print_table(&cells, results_table(study, &cells));
    if (study->run_count > study->candidates.count) {
        autostrv struct strv summary = {0};
        putchar('\n');
        print_table(&summary, results_summary_table(study, &summary));
    }
}

static int carry_out(struct study *study, const struct study_options *options, struct error *err)
{
    const struct study_request *request = &options->request;
    if (check_output(request, options->series, err) < 0 || check_output(request, options->report, err) < 0 ||
        study_prepare(study, request, err) < 0)
        return EXIT_USAGE;
    if (study_play(study, err) < 0)
        return err->code == ENOEXEC ? EXIT_USAGE : EXIT_FAILURE;
    print_results(study, options->json);
    fflush(stdout);
    if (write_output(study, options->series, results_write_series, err) < 0 ||
        write_output(study, options->report, report_write, err) < 0)
        return EXIT_FAILURE;
    return 0;
}

int study_main(const struct command *self, char **argv, const struct flag *own, struct study_options *options)
{
    parse(self, argv, own, options);
    log_configure(LEVEL_INFO, false);
    struct study study = {0};
    struct error err;
    int status = carry_out(&study, options, &err);
    if (status)
        command_failed(self, err.text);
    study_clear(&study);
    study_request_clear(&options->request);
    return status;
}
