#include "test_config.h"

#include "config/pattern.h"

static bool matches(const char *text, const char *schema, const char *table)
{
    struct err err;
    struct table_pattern *pattern = pattern_parse(text, &err);
    if (pattern == NULL)
        fail_msg("%s", err.message);
    bool result = pattern_matches(pattern, schema, table);
    pattern_free(pattern);
    return result;
}

TEST(names_match_exactly_as_typed)
{
    assert_true(matches("sales.Orders", "sales", "Orders"));
    assert_false(matches("sales.Orders", "sales", "orders"));
    assert_false(matches("sales.order", "sales", "orders"));
    assert_false(matches("a_c", "public", "abc"));
    assert_true(matches(" sales . order lines ", "sales", "order lines"));
    assert_true(matches("売上.注文[1]?\\", "売上", "注文[1]?\\"));
}

TEST(an_exclusion_without_quotes_matches_any_case_and_either_accent)
{
    assert_true(matches("!Sales.Secrets", "sales", "secrets"));
    assert_true(matches("!tmp_*", "public", "TMP_1"));
    assert_true(matches("!cafe\u0301*", "public", "CAF\u00c9S"));
    assert_true(matches("!CAF\u00c9", "public", "cafe\u0301"));
    assert_false(matches("!caf\u00e9", "public", "cafe"));
    assert_false(matches("!\"Secrets\"", "public", "secrets"));
}

TEST(a_bare_name_is_in_public)
{
    assert_true(matches("orders", "public", "orders"));
    assert_false(matches("orders", "sales", "orders"));
    assert_false(matches("*", "sales", "orders"));
}

TEST(a_wildcard_stays_within_its_name)
{
    assert_true(matches("*.*", "a.b", "c.d"));
    assert_true(matches("s*.log_*_old", "s", "log_1_old_2_old"));
    assert_false(matches("s*.log_*_old", "s", "log_old"));
    assert_false(matches("a*.b", "a", "x.b"));
    assert_true(matches("\"v1.\"*", "public", "v1.2"));
}

TEST(quotes_make_any_name_literal)
{
    assert_true(matches("\"a.b\".\"c,d\"", "a.b", "c,d"));
    assert_true(matches("\"say \"\"hi\"\"\"", "public", "say \"hi\""));
    assert_true(matches("\"\"\"\"", "public", "\""));
    assert_true(matches("\" padded \"", "public", " padded "));
    assert_true(matches("public.\"!bang\"", "public", "!bang"));
    assert_true(matches("\"!bang\".t", "!bang", "t"));
    assert_true(matches("\"*\"", "public", "*"));
    assert_false(matches("\"*\"", "public", "orders"));
}

TEST(malformed_patterns_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        {"", "missing"},    {"!", "missing"},    {"a.", "missing"},
        {".a", "missing"},  {"\"\"", "missing"}, {"db.a.b", "more than one dot"},
        {"a,b", "a comma"}, {"a.\"b", "closed"}, {"a.\xff", "UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_null(pattern_parse(cases[i][0], &err));
        assert_contains(err.message, cases[i][1]);
    }
}

TEST(the_index_agrees_with_trying_each_pattern)
{
    static const char *const texts[] = {"a.x", "!a.x", "a.*",  "!*.x", "b.y",       "!b.*",
                                        "*.*", "a.y",  "!A.x", "A.x",  "!a.\u00c9", "a.\u00e9"};
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        struct err err;
        struct table_pattern *patterns[6];
        for (size_t i = 0; i < COUNT_OF(patterns); i++)
            patterns[i] = pattern_parse(texts[(size_t)rand_r(&seed) % COUNT_OF(texts)], &err);
        struct pattern_index *index = pattern_index_new(patterns, COUNT_OF(patterns));
        for (int name = 0; name < 8; name++) {
            const char *schema = name & 1 ? "a" : "b";
            const char *table = (const char *[]){"x", "y", "X", "\u00e9"}[name / 2];
            const struct table_pattern *last = NULL;
            for (size_t i = 0; i < COUNT_OF(patterns); i++)
                if (pattern_matches(patterns[i], schema, table))
                    last = patterns[i];
            assert_ptr_equal(pattern_index_last_match(index, schema, table), last);
        }
        pattern_index_free(index);
        for (size_t i = 0; i < COUNT_OF(patterns); i++)
            pattern_free(patterns[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_match_exactly_as_typed),
        cmocka_unit_test(an_exclusion_without_quotes_matches_any_case_and_either_accent),
        cmocka_unit_test(a_bare_name_is_in_public),
        cmocka_unit_test(a_wildcard_stays_within_its_name),
        cmocka_unit_test(quotes_make_any_name_literal),
        cmocka_unit_test(malformed_patterns_are_refused_with_the_cause),
        cmocka_unit_test(the_index_agrees_with_trying_each_pattern),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
