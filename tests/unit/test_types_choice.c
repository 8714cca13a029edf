#include "test_types.h"

static void expect_target(struct source_type source, enum type_dialect dialect, const char *target)
{
    struct conversion c;
    struct err err;
    assert_int_equal(conversion_choose(&source, dialect, NULL, &c, &err), 0);
    char *name = str_printf(c.repeated ? "ARRAY<%s>" : "%s", bq_type_name(c.target));
    assert_string_equal(name, target);
    free(name);
}

static const char *const defaults[][3] = {
    {"bool", "BOOL", "BOOL"},
    {"int2", "INT64", "INT64"},
    {"oid", "INT64", "INT64"},
    {"float4", "FLOAT64", "FLOAT64"},
    {"numeric", "BIGNUMERIC", "STRING"},
    {"money", "NUMERIC", "FLOAT64"},
    {"bytea", "BYTES", "BYTES"},
    {"bit", "STRING", "BYTES"},
    {"varbit", "STRING", "BYTES"},
    {"date", "DATE", "DATE"},
    {"time", "TIME", "TIME"},
    {"timetz", "STRING", "TIME"},
    {"timestamp", "DATETIME", "TIMESTAMP"},
    {"timestamptz", "TIMESTAMP", "TIMESTAMP"},
    {"interval", "INTERVAL", "INTERVAL"},
    {"json", "JSON", "JSON"},
    {"jsonb", "JSON", "JSON"},
    {"hstore", "JSON", "JSON"},
    {"text", "STRING", "STRING"},
    {"uuid", "STRING", "STRING"},
    {"vector", "ARRAY<FLOAT64>", "ARRAY<FLOAT64>"},
    {"halfvec", "ARRAY<FLOAT64>", "ARRAY<FLOAT64>"},
    {"int4[]", "ARRAY<INT64>", "JSON"},
    {"money[]", "ARRAY<NUMERIC>", "JSON"},
    {"jsonb[]", "ARRAY<JSON>", "JSON"},
    {"box[]", "ARRAY<STRING>", "JSON"},
    {"vector[]", "ARRAY<STRING>", "JSON"},
};

static void each_dialect_has_its_defaults(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        expect_target(source_named(defaults[i][0]), TYPE_DIALECT_PGBQ, defaults[i][1]);
        expect_target(source_named(defaults[i][0]), TYPE_DIALECT_DATASTREAM, defaults[i][2]);
    }
}

static void a_users_type_named_like_an_extensions_is_a_string(void **state)
{
    (void)state;
    struct source_type source = source_named("vector");
    source.from_extension = false;
    expect_target(source, TYPE_DIALECT_PGBQ, "STRING");
}

static void numeric_takes_the_smallest_type_that_holds_its_range(void **state)
{
    (void)state;
    static const struct {
        int precision;
        int scale;
        const char *target;
    } cases[] = {
        {38, 9, "NUMERIC"},     {29, 0, "NUMERIC"},      {30, 0, "BIGNUMERIC"},
        {10, 10, "BIGNUMERIC"}, {76, 38, "BIGNUMERIC"},  {39, 0, "STRING"},
        {39, 39, "STRING"},     {2, -27, "NUMERIC"},     {2, -28, "BIGNUMERIC"},
        {2, -37, "STRING"},     {3, 9, "NUMERIC"},       {3, 10, "BIGNUMERIC"},
        {1, 1000, "STRING"},    {1000, -1000, "STRING"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct source_type source = source_named("numeric");
        source.typmod = (cases[i].precision << 16 | (cases[i].scale & 0x7ff)) + 4;
        expect_target(source, TYPE_DIALECT_PGBQ, cases[i].target);
        expect_target(source, TYPE_DIALECT_DATASTREAM, cases[i].target);
    }
}

static bool same_by_default(const char *a, const char *b)
{
    struct conversion first = conversion_of(a, NULL);
    struct conversion second = conversion_of(b, NULL);
    return conversion_equal(&first, &second);
}

static void widening_keeps_the_conversion(void **state)
{
    (void)state;
    assert_true(same_by_default("int4", "int8"));
    assert_true(same_by_default("varchar", "text"));
    assert_true(same_by_default("uuid", "text"));
    assert_false(same_by_default("int8", "text"));
    assert_false(same_by_default("int8", "int8[]"));
    assert_false(same_by_default("box[]", "text[]"));
}

static void anything_can_be_a_string(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        exact(conversion_of(defaults[i][0], "string"), "$1,234.50", "$1,234.50");
    exact(conversion_of("int4[]", "STRING"), "[0:1]={1,NULL}", "[0:1]={1,NULL}");
    exact(conversion_of("date[]", " array < String > "), "{infinity}", "infinity");
}

static void an_impossible_choice_names_the_possible_ones(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"uuid", "INT64", "Choose one of: STRING."},
        {"uuid", "GEOGRAPHY", "Choose one of: STRING."},
        {"date", "ARRAY<DATE>", "Choose one of: STRING, DATE, DATETIME, TIMESTAMP."},
        {"bool", "ARRAY<", "Choose one of: STRING, BOOL, INT64."},
        {"bool", "", "Choose one of: STRING, BOOL, INT64."},
        {"bytea[]", "BYTES", "Choose one of: STRING, JSON, ARRAY<STRING>, ARRAY<BYTES>."},
        {"vector", "FLOAT64", "Choose one of: STRING, JSON, ARRAY<FLOAT64>."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct source_type source = source_named(cases[i][0]);
        struct conversion c;
        struct err err;
        assert_int_equal(conversion_choose(&source, TYPE_DIALECT_PGBQ, cases[i][1], &c, &err), -1);
        assert_int_equal(err.kind, ERR_CONFIG);
        assert_non_null(strstr(err.message, cases[i][0]));
        assert_string_equal(err.hint, cases[i][2]);
    }
}

static void every_conversion_survives_being_stored(void **state)
{
    (void)state;
    struct buf text = {0};
    size_t tried = 0;
    for (size_t i = 0; i < COUNT_OF(defaults) * 4; i++) {
        struct source_type source = source_named(defaults[i / 4][0]);
        source.is_array = i & 1;
        for (enum bq_type target = BQ_STRING; target <= BQ_JSON; target++) {
            struct conversion c;
            struct conversion parsed;
            struct err err;
            text.len = 0;
            buf_printf(&text, i & 2 ? "ARRAY<%s>" : "%s", bq_type_name(target));
            if (conversion_choose(&source, TYPE_DIALECT_PGBQ, buf_str(&text), &c, &err) != 0)
                continue;
            text.len = 0;
            conversion_format(&c, &text);
            assert_true(conversion_parse(buf_str(&text), &parsed));
            assert_true(conversion_equal(&c, &parsed));
            tried++;
        }
    }
    assert_true(tried > 4 * COUNT_OF(defaults));
    buf_free(&text);
}

static void the_stored_spelling_is_stable(void **state)
{
    (void)state;
    struct conversion c = conversion_of("money[]", NULL);
    struct buf text = {0};
    conversion_format(&c, &text);
    assert_string_equal(buf_str(&text), "money(2)[44]:ARRAY<NUMERIC>");
    buf_free(&text);
    static const char *const bad[] = {"",           "integer",           "x:INT64",
                                      "date:INT64", "money(11):NUMERIC", "integer[44]:INT64"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(conversion_parse(bad[i], &c));
}

static void legacy_type_names_are_read(void **state)
{
    (void)state;
    enum bq_type type;
    assert_true(bq_type_parse("INTEGER", &type) && type == BQ_INT64);
    assert_true(bq_type_parse("Float", &type) && type == BQ_FLOAT64);
    assert_true(bq_type_parse("boolean", &type) && type == BQ_BOOL);
    assert_false(bq_type_parse("RECORD", &type));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_dialect_has_its_defaults),
        cmocka_unit_test(a_users_type_named_like_an_extensions_is_a_string),
        cmocka_unit_test(numeric_takes_the_smallest_type_that_holds_its_range),
        cmocka_unit_test(widening_keeps_the_conversion),
        cmocka_unit_test(anything_can_be_a_string),
        cmocka_unit_test(an_impossible_choice_names_the_possible_ones),
        cmocka_unit_test(every_conversion_survives_being_stored),
        cmocka_unit_test(the_stored_spelling_is_stable),
        cmocka_unit_test(legacy_type_names_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
