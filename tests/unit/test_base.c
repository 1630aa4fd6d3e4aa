#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "tests/unit/check.h"

struct row {
    const char *text;
    int64_t value; /* -1 when it must be refused */
};

static void check_rows(int (*parse)(const char *, int64_t *, struct error *), const struct row *rows)
{
    for (; rows->text; rows++) {
        struct error err;
        int64_t value = -1;
        assert_int_equal(parse(rows->text, &value, &err) < 0, rows->value < 0);
        assert_int_equal(value, rows->value);
    }
}

TEST(test_durations)
{
    check_rows(parse_duration, (struct row[]){{"30s", 30 * SECOND},
                                              {"1.5", 1500 * MILLISECOND},
                                              {"1h30m", 90 * MINUTE},
                                              {"250ms", 250000},
                                              {" 2 d ", 2 * DAY},
                                              {"0", 0},
                                              {"0.0000001s", 1},
                                              {"", -1},
                                              {"-1s", -1},
                                              {"1m30", -1},
                                              {"10M", -1},
                                              {"inf", -1},
                                              {"1e3", -1},
                                              {"1,5s", -1},
                                              {"99999999999999999999d", -1},
                                              {0}});
}

TEST(test_sizes)
{
    check_rows(parse_size, (struct row[]){{"512M", 512 * MIB},
                                          {"1.5g", 1536 * MIB},
                                          {"64 KiB", 64 * KIB},
                                          {"2GB", 2 * GIB},
                                          {"1Gi", GIB},
                                          {"4294967296", 4 * GIB},
                                          {"M", -1},
                                          {"1X", -1},
                                          {"1GG", -1},
                                          {"-1", -1},
                                          {"9999999999T", -1},
                                          {0}});
}

TEST(test_text_from_outside_cannot_forge_a_line_or_drive_a_terminal)
{
    char text[] = "caf\xc3\xa9\nx\x1b[2J\xff\xc2\x9b\xed\xa0\x80\xc0\xaf\xe2\x82";
    assert_false(text_is_printable(text));
    text_make_printable(text);
    assert_string_equal(text, "caf\xc3\xa9 x?[2J??????????");
    assert_true(text_is_printable(text));
}

TEST(test_paths_are_compared_by_whole_names)
{
    autofree char *tidy = path_tidy("//a/./b//");
    assert_string_equal(tidy, "/a/b");
    assert_null(path_tidy("/a/../b"));
    assert_null(path_tidy("a"));
    assert_true(path_is_within("/tmp/a", "/tmp"));
    assert_false(path_is_within("/tmpfoo", "/tmp"));
}

RUN_TESTS(cmocka_unit_test(test_durations), cmocka_unit_test(test_sizes),
          cmocka_unit_test(test_text_from_outside_cannot_forge_a_line_or_drive_a_terminal),
          cmocka_unit_test(test_paths_are_compared_by_whole_names))
