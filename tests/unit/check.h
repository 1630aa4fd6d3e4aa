/* cmocka, and a main() that runs the one test that its first argument names, or all of them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#ifdef __clang_analyzer__ /* it must know that a failed check ends the test */
#include <stdlib.h>
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#endif

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...) \
    int main(int argc, char **argv) \
    { \
        const struct CMUnitTest tests[] = {__VA_ARGS__}; \
        if (argc > 1) \
            cmocka_set_test_filter(argv[1]); \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }
