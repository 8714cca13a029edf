#include "test_config.h"

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

#define STAMP_LEN (sizeof "2027-01-02T07:30:12.345Z " - 1)

static FILE *sink;
static int real_stderr;
static char output[1 << 16];

static void capture(enum log_level level, enum log_format format)
{
    log_configure(level, format);
    sink = tmpfile();
    real_stderr = dup(STDERR_FILENO);
    dup2(fileno(sink), STDERR_FILENO);
}

/* Makes the lines predictable: the journal's form has no time. */
static void capture_as_journal(enum log_level level)
{
    capture(level, LOG_FORMAT_TEXT);
    struct stat status;
    fstat(STDERR_FILENO, &status);
    char *identity = str_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    setenv("JOURNAL_STREAM", identity, 1);
    free(identity);
}

static const char *captured(void)
{
    log_flush_repeats(true);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    unsetenv("JOURNAL_STREAM");
    ssize_t len = pread(fileno(sink), output, sizeof output - 1, 0);
    assert_true(len >= 0);
    output[len] = '\0';
    fclose(sink);
    return output;
}

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

TEST(text_has_a_time_unless_stderr_is_the_journal)
{
    capture(LOG_LEVEL_INFO, LOG_FORMAT_TEXT);
    setenv("JOURNAL_STREAM", "1:1", 1);
    log_debug("hidden");
    log_info("copied %d rows", 3);
    assert_string_equal(captured() + STAMP_LEN - 2, "Z INFO copied 3 rows\n");
}

TEST(an_error_that_may_pass_is_a_warning)
{
    struct err err;
    capture_as_journal(LOG_LEVEL_WARNING);
    log_info("hidden");
    err_set(&err, ERR_TRANSIENT, "could not connect");
    log_err(&err);
    err_set(&err, ERR_DENIED, "cannot copy");
    err_hint(&err, "Grant it.");
    log_err(&err);
    assert_string_equal(captured(),
                        "<4>WARNING could not connect\n<3>ERROR cannot copy\n<3>HINT Grant it.\n");
}

TEST(a_name_cannot_forge_a_line_or_steer_a_terminal)
{
    capture_as_journal(LOG_LEVEL_INFO);
    log_info("%s", "caf\xc3\xa9\n<3>ERROR \x1b[2J\xc2\x9b\xff\xe2\x80\x8f");
    assert_string_equal(captured(), "<6>INFO caf\xc3\xa9\\n<3>ERROR \\x1b[2J\\u009b\\xff\\u200f\n");
}

TEST(json_has_a_severity_and_the_hint)
{
    struct err err;
    err_set(&err, ERR_FAILED, "cannot copy \"a\"");
    err_hint(&err, "Fix it.");
    capture(LOG_LEVEL_INFO, LOG_FORMAT_JSON);
    log_err(&err);
    json_t *event = json_loads(captured(), 0, NULL);
    assert_int_equal(count_lines(output), 1);
    assert_string_equal(json_string_value(json_object_get(event, "severity")), "ERROR");
    assert_string_equal(json_string_value(json_object_get(event, "message")), "cannot copy \"a\"");
    assert_string_equal(json_string_value(json_object_get(event, "hint")), "Fix it.");
    assert_int_equal(json_string_length(json_object_get(event, "time")), STAMP_LEN - 1);
    json_decref(event);
}

TEST(repeated_warnings_fold_even_when_they_alternate)
{
    capture_as_journal(LOG_LEVEL_INFO);
    for (int i = 0; i < 3; i++) {
        log_warning("a");
        log_warning("b");
        log_info("c");
        log_flush_repeats(false);
    }
    assert_int_equal(count_lines(captured()), 7);
    assert_contains(output, "<4>WARNING a\n<4>WARNING b\n<6>INFO c\n<6>INFO c\n<6>INFO c\n");
    assert_contains(output, "<4>WARNING a (repeated 2 times in ");
    assert_contains(output, "<4>WARNING b (repeated 2 times in ");
}

TEST(no_repeat_goes_uncounted_among_many_messages)
{
    capture_as_journal(LOG_LEVEL_INFO);
    for (int i = 0; i < 400; i++)
        log_warning("table %d", i / 2);
    assert_int_equal(count_lines(captured()), 400);
    assert_contains(output, "table 0 (repeated 1 time in ");
}

static void *warn_often(void *unused)
{
    for (int i = 0; i < 1000; i++)
        log_warning("busy");
    return unused;
}

TEST(threads_share_one_count)
{
    pthread_t threads[4];
    capture_as_journal(LOG_LEVEL_INFO);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, warn_often, NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    captured();
    assert_contains(output, "<4>WARNING busy\n<4>WARNING busy (repeated 3,999 times in ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_has_a_time_unless_stderr_is_the_journal),
        cmocka_unit_test(an_error_that_may_pass_is_a_warning),
        cmocka_unit_test(a_name_cannot_forge_a_line_or_steer_a_terminal),
        cmocka_unit_test(json_has_a_severity_and_the_hint),
        cmocka_unit_test(repeated_warnings_fold_even_when_they_alternate),
        cmocka_unit_test(no_repeat_goes_uncounted_among_many_messages),
        cmocka_unit_test(threads_share_one_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
