/* Reads back what record.c wrote. */
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "programs/manager/outputs/record.h"

/* More than a million rows. */
#define LONGEST_TAIL (128 * MIB)

enum column {
    TIME,
    POOL,
    WAIT,
    DURATION,
    LEAD_TIME,
    OUTCOME,
    FORMAT,
    COLUMNS,
};

/* -1 for anything but a number of seconds that a start or a fraction can have. */
static int64_t read_seconds(const char *text, const char *end_mark)
{
    char *end = NULL;
    double seconds = strtod(text, &end);
    bool valid = end != text && strcmp(end, end_mark) == 0 && seconds >= 0 && seconds * SECOND < DAY;
    return valid ? llround(seconds * SECOND) : -1;
}

static int64_t read_time(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t fraction = rest ? read_seconds(rest, "Z") : -1;
    return fraction < 0 ? -1 : timegm(&parts) * SECOND + fraction;
}

static bool split(char *row, const char *cells[COLUMNS])
{
    size_t count = 0;
    while (row && count < COLUMNS)
        cells[count++] = strsep(&row, ",");
    return count == COLUMNS && strcmp(cells[FORMAT], RECORD_FORMAT "\n") == 0;
}

int record_read(const char *path, const char *pool,
                void (*each)(void *context, int64_t utc, int64_t lead_time), void *context, struct error *err)
{
    FILE *file = fopen(path, "re");
    struct stat info;
    if (!file)
        return errno == ENOENT ? 0 : error_errno(err, "cannot open %s", path);
    if (fstat(fileno(file), &info) == 0 && info.st_size > (off_t)LONGEST_TAIL)
        fseeko(file, -(off_t)LONGEST_TAIL, SEEK_END);

    char row[512];
    const char *cells[COLUMNS];
    while (fgets(row, sizeof row, file)) {
        int64_t utc = split(row, cells) && strcmp(cells[POOL], pool) == 0 ? read_time(cells[TIME]) : -1;
        if (utc >= 0)
            each(context, utc, read_seconds(cells[LEAD_TIME], ""));
    }
    int result = ferror(file) ? error_errno(err, "cannot read %s", path) : 0;
    fclose(file);
    return result;
}
