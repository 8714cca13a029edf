#include <jansson.h>

#include "test_types.h"

static void numbers_that_bigquery_keeps_stay_numbers(void **state)
{
    (void)state;
    static const char *const kept[] = {
        "18446744073709551615",
        "-9223372036854775808",
        "0.30000000000000004",
        "1.10",
        "1e20",
        "1.7976931348623157e308",
        "5e-324",
        "-0.0",
        "1E+2",
    };
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        exact(conversion_of("jsonb", NULL), kept[i], kept[i]);
}

static void numbers_that_bigquery_would_alter_become_strings(void **state)
{
    (void)state;
    struct conversion c = conversion_of("jsonb", NULL);
    altered(c, "[0.12345678901234567891, 1e400, 7]", "[\"0.12345678901234567891\", \"1e400\", 7]");
    static const char *const lost[] = {
        "18446744073709551616",
        "100000000000000000000",
        "-9223372036854775809",
        "0.10000000000000001",
        "1e-400",
        "9007199254740993.0",
        "1.8e308",
        "4e-324",
        "1.23456789e-320",
    };
    for (size_t i = 0; i < COUNT_OF(lost); i++) {
        char *quoted = str_printf("\"%s\"", lost[i]);
        altered(c, lost[i], quoted);
        free(quoted);
    }
}

static void the_last_duplicate_key_stays(void **state)
{
    (void)state;
    struct conversion c = conversion_of("json", NULL);
    altered(c, "{\"a\":1, \"b\":2, \"\\u0061\":3}", "{\"b\":2, \"\\u0061\":3}");
    altered(c, "{\"a\":1e999,\"b\":{\"c\":1,\"c\":2},\"a\":[1e999]}",
            "{\"b\":{\"c\":2},\"a\":[\"1e999\"]}");
    exact(c, "{\"a\":{\"a\":1},\"A\":{\"a\":1}}", "{\"a\":{\"a\":1},\"A\":{\"a\":1}}");
}

static void invalid_json_does_not_fit(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "",       "{",           "[1,]",        "{\"a\"}",   "{\"a\":1,}",
        "01",     "1.",          "+1",          "NaN",       "1 2",
        "\"\n\"", "\"\\x\"",     "\"\xff\"",    "\"\\u12\"", "\"\\",
        "nul",    "\"\\ud800\"", "\"\\udc00\"", "{1:2}",     "\"\\ud800\\u0041\"",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        unfit(conversion_of("text", "JSON"), bad[i]);
    exact(conversion_of("json", NULL), "\"\\ud83d\\ude00\\u0000\"", "\"\\ud83d\\ude00\\u0000\"");
}

static void nesting_stops_at_500(void **state)
{
    (void)state;
    char text[2 * 501 + 1] = {0};
    memset(text, '[', 501);
    memset(text + 501, ']', 501);
    unfit(conversion_of("jsonb", NULL), text);
    text[2 * 501 - 1] = '\0';
    exact(conversion_of("jsonb", NULL), text + 1, text + 1);
    char *in_array = str_printf("{%s}", text + 1);
    unfit(conversion_of("jsonb[]", "JSON"), in_array);
    free(in_array);
}

static void add_random_string(struct buf *out)
{
    struct buf text = {0};
    random_text(&text);
    json_t *string = json_string(text.data);
    char *dumped =
        json_dumps(string, JSON_ENCODE_ANY | (random_bits() % 2 ? JSON_ENSURE_ASCII : 0));
    buf_add_str(out, dumped);
    free(dumped);
    json_decref(string);
    buf_free(&text);
}

static void add_random_json(struct buf *out, int depth)
{
    static const char *const scalars[] = {"null", " true", "false ", "-12", "1.5e3", "0"};
    int64_t kind = random_between(0, depth > 0 ? 4 : 1);
    if (kind == 0) {
        buf_add_str(out, scalars[random_bits() % COUNT_OF(scalars)]);
    } else if (kind == 1) {
        add_random_string(out);
    } else {
        bool object = kind > 2;
        int64_t count = random_between(0, random_bits() % 40 == 0 ? 300 : 4);
        buf_add_char(out, object ? '{' : '[');
        for (int64_t i = 0; i < count; i++) {
            buf_add_str(out, i > 0 ? " , " : "");
            if (object) {
                add_random_string(out);
                buf_add_str(out, " :");
            }
            add_random_json(out, depth - (count > 4 ? 2 : 1));
        }
        buf_add_char(out, object ? '}' : ']');
    }
}

static json_t *load(struct buf *text, size_t flags)
{
    return json_loadb(buf_str(text), text->len, JSON_DECODE_ANY | flags, NULL);
}

static void expect_json(struct buf *cell, json_t *expected)
{
    json_t *got = load(cell, JSON_REJECT_DUPLICATES);
    if (!json_equal(got, expected))
        fail_msg("wrong JSON: %s", buf_str(cell));
    json_decref(got);
    json_decref(expected);
}

static bool checksum_of(const char *text, struct buf *out)
{
    struct conversion c = conversion_of("json", NULL);
    struct span span = span_of(text);
    out->len = 0;
    return conversion_checksum_text(&c, &span, out);
}

/* Like PostgreSQL, jansson keeps the last of duplicate keys. */
static void random_documents_agree_with_jansson(void **state)
{
    (void)state;
    struct conversion c = conversion_of("json", NULL);
    struct buf text = {0};
    struct buf cell = {0};
    struct buf forms[2] = {{0}};
    for (int round = 0; round < ROUNDS / 10; round++) {
        text.len = 0;
        add_random_json(&text, 3);
        json_t *strict = load(&text, JSON_REJECT_DUPLICATES);
        assert_int_equal(cell_of(&c, buf_str(&text), &cell), strict ? FIT_EXACT : FIT_ALTERED);
        json_decref(strict);

        json_t *expected = load(&text, 0);
        char *respelled = json_dumps(expected, JSON_ENCODE_ANY | JSON_SORT_KEYS | JSON_INDENT(1));
        expect_json(&cell, expected);
        assert_true(checksum_of(text.data, &forms[0]) && checksum_of(respelled, &forms[1]));
        assert_string_equal(buf_str(&forms[0]), buf_str(&forms[1]));
        free(respelled);
    }
    buf_free(&text);
    buf_free(&cell);
    buf_free(&forms[0]);
    buf_free(&forms[1]);
}

static void the_checksum_tells_documents_apart(void **state)
{
    (void)state;
    static const char *const documents[] = {
        "[1,2]",
        "[2,1]",
        "[1,2,2]",
        "[[1],2]",
        "[\"1\",2]",
        "{\"a\":1,\"b\":2}",
        "{\"a\":2,\"b\":1}",
        "{\"a\":1,\"c\":2}",
        "[{\"a\":1},{\"a\":2}]",
        "[{\"a\":2},{\"a\":1}]",
        "{\"a\":{\"x\":1},\"b\":{\"x\":2}}",
        "{\"a\":{\"x\":2},\"b\":{\"x\":1}}",
        "{\"a\":{\"b\":[1]},\"b\":{\"a\":[2]}}",
        "{\"a\":{\"b\":[2]},\"b\":{\"a\":[1]}}",
        "[0,1,0,2,0]",
        "[0,2,0,1,0]",
        "{}",
        "[]",
        "null",
        "\"null\"",
        "9007199254740993",
        "9007199254740992",
        "0.1",
        "0.10000000000000002",
    };
    struct buf a = {0};
    struct buf b = {0};
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        for (size_t j = 0; j < i; j++) {
            assert_true(checksum_of(documents[i], &a) && checksum_of(documents[j], &b));
            assert_string_not_equal(buf_str(&a), buf_str(&b));
        }
    }
    buf_free(&a);
    buf_free(&b);
}

static void random_hstores_become_objects(void **state)
{
    (void)state;
    struct conversion c = conversion_of("hstore", NULL);
    struct buf text = {0};
    struct buf key = {0};
    struct buf value = {0};
    for (int round = 0; round < ROUNDS / 10; round++) {
        json_t *expected = json_object();
        text.len = 0;
        for (int i = 0; i < round % 5; i++) {
            random_text(&key);
            buf_printf(&key, "%d", i);
            random_text(&value);
            bool null = random_bits() % 4 == 0;
            json_object_set_new(expected, key.data, null ? json_null() : json_string(value.data));
            buf_add_str(&text, i > 0 ? ", " : "");
            add_quoted(&text, key.data);
            buf_add_str(&text, null ? "=>NULL" : "=>");
            if (!null)
                add_quoted(&text, value.data);
        }
        assert_int_equal(cell_of(&c, buf_str(&text), &value), FIT_EXACT);
        expect_json(&value, expected);
    }
    unfit(c, "\"a\"=>");
    unfit(c, "\"a\"=>\"\xff\"");
    buf_free(&text);
    buf_free(&key);
    buf_free(&value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_that_bigquery_keeps_stay_numbers),
        cmocka_unit_test(numbers_that_bigquery_would_alter_become_strings),
        cmocka_unit_test(the_last_duplicate_key_stays),
        cmocka_unit_test(invalid_json_does_not_fit),
        cmocka_unit_test(nesting_stops_at_500),
        cmocka_unit_test(random_documents_agree_with_jansson),
        cmocka_unit_test(the_checksum_tells_documents_apart),
        cmocka_unit_test(random_hstores_become_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
