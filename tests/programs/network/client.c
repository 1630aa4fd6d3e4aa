/* libwarmcell's calls for the network, against the manager that test_network_setup.py starts. */
#include <stdio.h>
#include <warmcell.h>

#include "../../unit/check.h"

static struct warmcell_error error;

static int connect_to_echo(warmcell_sandbox *sandbox)
{
    const struct warmcell_command command = {.size = sizeof command,
                                             .script = ": </dev/tcp/203.0.113.10/7000"};
    warmcell_process *process = NULL;
    const struct warmcell_event *event = NULL;
    assert_true(warmcell_exec(sandbox, &command, &process, &error) == 0);
    while (!event || event->type != WARMCELL_EVENT_EXIT)
        assert_true(warmcell_process_next(process, &event, &error) == 0);
    int status = event->exit_code;
    warmcell_process_close(process);
    return status;
}

static void keep_rule(const struct warmcell_refusal *refusal, void *rule)
{
    assert_true(refusal->count == 1 && refusal->port == 7000);
    snprintf(rule, 64, "%s", refusal->rule);
}

TEST(rule_that_a_denial_names_opens_the_way)
{
    warmcell_manager *manager = NULL;
    warmcell_sandbox *sandbox = NULL;
    assert_true(warmcell_manager_open(NULL, &manager, &error) == 0);
    assert_true(warmcell_claim(manager, NULL, &sandbox, &error) == 0);
    assert_int_equal(connect_to_echo(sandbox), 1);

    char rule[64] = "";
    assert_int_equal(warmcell_denied(sandbox, keep_rule, rule, &error), 0);
    assert_int_equal(warmcell_allow(sandbox, (const char *const[]){rule, NULL}, &error), 0);
    assert_int_equal(warmcell_allow(sandbox, (const char *const[]){"a..test", NULL}, &error),
                     WARMCELL_ERROR_INVALID);
    assert_int_equal(connect_to_echo(sandbox), 0);
    assert_int_equal(warmcell_allow(sandbox, NULL, &error), 0);
    assert_int_equal(connect_to_echo(sandbox), 1);

    assert_int_equal(warmcell_release(sandbox, 0, &error), 0);
    warmcell_sandbox_close(sandbox);
    warmcell_manager_close(manager);
}

RUN_TESTS(cmocka_unit_test(rule_that_a_denial_names_opens_the_way))
