#include "test_config.h"

#include "control/lifecycle.h"

#define STEP(...) lifecycle_step(&(struct situation){.workable = true, __VA_ARGS__})

enum {
    FLAGS = 19,
    LOG_PHASES = LOG_CREATED + 1
};

static struct situation situation_number(unsigned number)
{
    struct situation now = {.log_phase = number >> FLAGS};
    bool *flags[FLAGS] = {&now.workable,    &now.busy,           &now.unsaved,      &now.stopping,
                          &now.provisioned, &now.audit_due,      &now.carrying,     &now.purging,
                          &now.is_log,      &now.has_rows,       &now.writer_open,  &now.copy_owed,
                          &now.copying,     &now.committing,     &now.sink_stalled, &now.whole,
                          &now.sweep_owed,  &now.views_outdated, &now.drop_due};
    for (unsigned i = 0; i < FLAGS; i++)
        *flags[i] = number >> i & 1;
    return now;
}

TEST(no_situation_leads_to_an_unsafe_step)
{
    for (unsigned number = 0; number < LOG_PHASES << FLAGS; number++) {
        struct situation now = situation_number(number);
        enum step step = lifecycle_step(&now);
        if (now.busy || now.unsaved || !now.workable || (now.stopping && !now.has_rows))
            assert_int_equal(step, STEP_NONE);
        if (step == STEP_OPEN)
            assert_true(now.provisioned && (!now.is_log || now.log_phase == LOG_CREATED));
        if (step == STEP_COPY || step == STEP_COMMIT)
            assert_true(now.provisioned && !now.carrying &&
                        now.committing == (step == STEP_COMMIT));
        if (step == STEP_SHOW)
            assert_true(now.provisioned && now.whole && !now.sweep_owed && !now.purging);
        if (((step == STEP_PROVISION && now.carrying) || step == STEP_PURGE) && now.is_log)
            assert_int_not_equal(now.log_phase, LOG_UNFENCED);
    }
}

TEST(a_log_is_fenced_and_marked_before_it_is_written)
{
#define LOG_STEP(phase)                                                                            \
    STEP(.is_log = true, .has_rows = true, .provisioned = true, .log_phase = (phase))
    assert_int_equal(LOG_STEP(LOG_UNFENCED), STEP_FENCE);
    assert_int_equal(LOG_STEP(LOG_FENCED), STEP_FIND_MARK);
    assert_int_equal(LOG_STEP(LOG_MARKED), STEP_CREATE_STREAM);
    assert_int_equal(LOG_STEP(LOG_CREATED), STEP_OPEN);
}

TEST(a_table_is_provisioned_when_something_waits_for_that)
{
    assert_int_equal(STEP(.whole = true), STEP_NONE);
    assert_int_equal(STEP(.has_rows = true), STEP_PROVISION);
    assert_int_equal(STEP(.copy_owed = true), STEP_PROVISION);
    assert_int_equal(STEP(.copying = true), STEP_PROVISION);
    assert_int_equal(STEP(.whole = true, .views_outdated = true), STEP_PROVISION);
}

TEST(no_copy_starts_into_a_stalled_table)
{
    assert_int_equal(STEP(.provisioned = true, .copy_owed = true), STEP_COPY);
    assert_int_equal(STEP(.provisioned = true, .copy_owed = true, .sink_stalled = true), STEP_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_situation_leads_to_an_unsafe_step),
        cmocka_unit_test(a_log_is_fenced_and_marked_before_it_is_written),
        cmocka_unit_test(a_table_is_provisioned_when_something_waits_for_that),
        cmocka_unit_test(no_copy_starts_into_a_stalled_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
