/* libwarmcell as a C program uses it, against the manager that WARMCELL_MANAGER names. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warmcell.h>

#include "../unit/check.h"

static struct warmcell_error error;

static warmcell_sandbox *claim(int64_t ttl, uint32_t flags)
{
    warmcell_manager *manager = NULL;
    warmcell_sandbox *sandbox = NULL;
    const struct warmcell_claim_options options = {.size = sizeof options, .flags = flags, .ttl = ttl};
    assert_int_equal(warmcell_manager_open(NULL, &manager, &error), 0);
    assert_int_equal(warmcell_claim(manager, &options, &sandbox, &error), 0);
    warmcell_manager_close(manager);
    return sandbox;
}

static void release(warmcell_sandbox *sandbox)
{
    assert_int_equal(warmcell_release(sandbox, WARMCELL_UNTIL_GONE, &error), 0);
    warmcell_sandbox_close(sandbox);
}

/* The exit code, or minus the library's error. */
static int run(warmcell_sandbox *sandbox, const char *script, struct warmcell_error *failure)
{
    warmcell_process *process = NULL;
    const struct warmcell_event *event = NULL;
    int code = warmcell_exec(
        sandbox, &(struct warmcell_command){.size = sizeof(struct warmcell_command), .script = script},
        &process, failure);
    while (!code && (!event || event->type != WARMCELL_EVENT_EXIT))
        code = warmcell_process_next(process, &event, failure);
    int result = code ? -code : event->exit_code;
    warmcell_process_close(process);
    return result;
}

TEST(test_open_sandbox_renews_itself)
{
    warmcell_sandbox *sandbox = claim(900000, 0);
    assert_int_equal(run(sandbox, "sleep 2", &error), 0);
    release(sandbox);
}

TEST(test_renewal_follows_a_lease_that_was_shortened)
{
    warmcell_sandbox *sandbox = claim(3600000000, 0);
    assert_int_equal(warmcell_renew(sandbox, 900000, &error), 0);
    assert_int_equal(run(sandbox, "sleep 1.5", &error), 0);
    release(sandbox);
}

TEST(test_lease_that_expires_in_mid_command_gives_the_reason)
{
    warmcell_sandbox *sandbox = claim(500000, WARMCELL_NO_RENEWAL);
    assert_int_equal(run(sandbox, "sleep 60", &error), -WARMCELL_ERROR_SANDBOX_GONE);
    assert_non_null(strstr(error.message, "expired"));
    release(sandbox);
}

TEST(test_handle_opens_the_same_sandbox)
{
    warmcell_sandbox *first = claim(0, 0);
    warmcell_sandbox *second = NULL;
    assert_int_equal(run(first, "touch mark", &error), 0);
    char *handle = warmcell_sandbox_handle(first);
    warmcell_sandbox_close(first);
    assert_int_equal(warmcell_connect(handle, 0, &second, &error), 0);
    free(handle);
    assert_int_equal(run(second, "test -f mark", &error), 0);
    release(second);
    assert_int_equal(warmcell_connect("{\"version\": 2}", 0, &second, &error), WARMCELL_ERROR_INVALID);
}

/* The later ones were made ahead. */
TEST(test_each_claim_of_a_manager_has_its_own_key)
{
    warmcell_manager *manager = NULL;
    char *keys[4];
    assert_int_equal(warmcell_manager_open(NULL, &manager, &error), 0);
    for (int i = 0; i < 4; i++) {
        warmcell_sandbox *sandbox = NULL;
        assert_int_equal(warmcell_claim(manager, NULL, &sandbox, &error), 0);
        assert_int_equal(run(sandbox, "sleep 0.1", &error), 0);
        char *handle = warmcell_sandbox_handle(sandbox);
        keys[i] = strndup(strstr(handle, "PRIVATE KEY-----"), 100);
        free(handle);
        release(sandbox);
        for (int earlier = 0; earlier < i; earlier++)
            assert_string_not_equal(keys[earlier], keys[i]);
    }
    warmcell_manager_close(manager);
    for (int i = 0; i < 4; i++)
        free(keys[i]);
}

static void *run_many(void *sandbox)
{
    for (int i = 0; i < 10; i++)
        if (run(sandbox, "exit 3", NULL) != 3)
            return NULL;
    return sandbox;
}

TEST(test_threads_share_a_sandbox)
{
    warmcell_sandbox *sandbox = claim(0, 0);
    pthread_t threads[8];
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_many, sandbox), 0);
    for (size_t i = 0; i < 8; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    release(sandbox);
}

TEST(test_each_path_of_a_batch_has_its_own_result)
{
    enum {
        LARGE = 5 << 20
    };
    static const char zeros[LARGE];
    const struct warmcell_file files[] = {
        {.size = sizeof *files, .path = "/usr/x"},
        {.size = sizeof *files,
         .path = "a/b/small",
         .content = "hi",
         .length = 2,
         .flags = WARMCELL_SET_MODE,
         .mode = 0600},
        {.size = sizeof *files, .path = "a/b/small/below"},
        {.size = sizeof *files, .path = "large", .content = zeros, .length = LARGE},
    };
    warmcell_sandbox *sandbox = claim(0, 0);
    assert_int_equal(warmcell_write_files(sandbox, files, 4, NULL, &error), WARMCELL_ERROR_FILE);
    assert_int_equal(error.os_error, EACCES);
    assert_non_null(strstr(error.message, "/usr/x: "));
    assert_non_null(strstr(error.message, "a/b/small/below: Not a directory"));

    warmcell_list *read = NULL;
    assert_int_equal(
        warmcell_read_files(sandbox, (const char *const[]){"a/b/small", "large", NULL}, 0, &read, &error), 0);
    assert_int_equal(warmcell_list_entry(read, 0)->mode, 0600);
    assert_int_equal(warmcell_list_entry(read, 1)->length, LARGE);
    warmcell_list_free(read);
    release(sandbox);
}

TEST(test_what_a_later_header_adds_is_refused_not_ignored)
{
    struct {
        struct warmcell_command known;
        int64_t added;
    } command = {.known = {.size = sizeof command, .script = ":"}};
    warmcell_sandbox *sandbox = claim(0, 0);
    warmcell_process *process = NULL;
    assert_int_equal(warmcell_exec(sandbox, &command.known, &process, &error), 0);
    warmcell_process_close(process);
    command.added = 1;
    assert_int_equal(warmcell_exec(sandbox, &command.known, &process, &error), WARMCELL_ERROR_INVALID);
    command.added = 0;
    command.known.flags = 1 << 20;
    assert_int_equal(warmcell_exec(sandbox, &command.known, &process, &error), WARMCELL_ERROR_INVALID);
    release(sandbox);
}

RUN_TESTS(cmocka_unit_test(test_open_sandbox_renews_itself),
          cmocka_unit_test(test_renewal_follows_a_lease_that_was_shortened),
          cmocka_unit_test(test_lease_that_expires_in_mid_command_gives_the_reason),
          cmocka_unit_test(test_handle_opens_the_same_sandbox),
          cmocka_unit_test(test_each_claim_of_a_manager_has_its_own_key),
          cmocka_unit_test(test_threads_share_a_sandbox),
          cmocka_unit_test(test_each_path_of_a_batch_has_its_own_result),
          cmocka_unit_test(test_what_a_later_header_adds_is_refused_not_ignored))
