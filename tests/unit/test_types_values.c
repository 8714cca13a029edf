/* Text, bytes and arrays, and the checksum forms. */
#include "test_types.h"

static void invalid_utf8_does_not_fit(void **state)
{
    (void)state;
    struct conversion c = conversion_of("text", NULL);
    exact(c, "", "");
    exact(c, " naïve 😀 ", " naïve 😀 ");
    unfit(c, "\xc0\x80");
    unfit(c, "\xed\xa0\x80");
    unfit(c, "\xf4\x90\x80\x80");
    for (size_t len = 1; len < 40; len++) {
        for (size_t at = 0; at < len; at++) {
            char text[40] = {0};
            memset(text, 'a', len);
            text[at] = '\xe9';
            unfit(c, text);
        }
    }
    exact(conversion_of("text", "BYTES"), "\xe9 ", "6SA=");
}

static void text_becomes_a_type_when_it_parses(void **state)
{
    (void)state;
    exact(conversion_of("bpchar", "INT64"), "007   ", "7");
    exact(conversion_of("text", "BOOL"), "Yes", "true");
    exact(conversion_of("text", "NUMERIC"), "+.50", "0.5");
    exact(conversion_of("text", "TIME"), "09:30", "09:30:00");
    unfit(conversion_of("text", "INT64"), "1,000");
    unfit(conversion_of("text", "BOOL"), "");
    unfit(conversion_of("text", "DATE"), "01/02/2020");
}

static void random_bytea_is_decoded(void **state)
{
    (void)state;
    struct conversion c = conversion_of("bytea", NULL);
    struct buf text = {0};
    struct buf row = {0};
    char bytes[300];
    for (size_t len = 0; len < sizeof(bytes); len++) {
        text.len = 0;
        buf_add_str(&text, "\\x");
        for (size_t i = 0; i < len; i++) {
            bytes[i] = (char)random_bits();
            buf_printf(&text, "%02x", (uint8_t)bytes[i]);
        }
        assert_int_equal(encode(&c, buf_str(&text), &row), FIT_EXACT);
        assert_true(span_equal(only_field(&row).bytes, (struct span){bytes, len}));
    }
    unfit(c, "\\x0");
    unfit(c, "\\x0g");
    unfit(c, "abc\\000");
    buf_free(&text);
    buf_free(&row);
}

static void bits_fill_bytes_from_the_left(void **state)
{
    (void)state;
    exact(conversion_of("bit", "BYTES"), "111111111", "/4A=");
    exact(conversion_of("varbit", "BYTES"), "10000000", "gA==");
    altered(conversion_of("varbit", "BYTES"), "1", "gA==");
    unfit(conversion_of("varbit", "BYTES"), "2");
}

static void an_array_fits_whole_or_not_at_all(void **state)
{
    (void)state;
    struct conversion c = conversion_of("int4[]", NULL);
    exact(c, "{1,-2,3}", "1|-2|3");
    exact(c, "{}", "");
    static const char *const bad[] = {"{1,NULL}", "{{1},{2}}", "[0:0]={9}", "{1,x}", "{1,}",
                                      "{1",       "{1}}",      "{\"1}",     "",      "1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        unfit(c, bad[i]);
    unfit(conversion_of("text[]", NULL), "{{a},{b}}");
    unfit(conversion_of("numeric[]", NULL), "{1,NaN}");
    altered(conversion_of("date[]", NULL), "{infinity,2020-01-01}", "9999-12-31|2020-01-01");
}

static void elements_are_unquoted(void **state)
{
    (void)state;
    exact(conversion_of("text[]", NULL), "{\"NULL\",\"\",\"{a}\"}", "NULL||{a}");
    exact(conversion_of("box[]", NULL), "{(1,1),(0,0);(3,3),(2,2)}", "(1,1),(0,0)|(3,3),(2,2)");
    exact(conversion_of("bytea[]", NULL), "{\"\\\\x00ff\"}", "AP8=");
    exact(conversion_of("money[]", NULL), "{\"$1,000.00\",-$0.01}", "1000|-0.01");
    exact(conversion_of("jsonb[]", NULL), "{\"{\\\"a\\\": 1}\",\"null\"}", "{\"a\": 1}|null");
}

static void random_text_arrays_keep_their_elements(void **state)
{
    (void)state;
    struct buf text = {0};
    struct buf cell = {0};
    struct buf element = {0};
    for (int round = 0; round < ROUNDS; round++) {
        text.len = cell.len = 0;
        buf_add_char(&text, '{');
        for (int i = 0; i < round % 5; i++) {
            random_text(&element);
            buf_add_str(&text, i > 0 ? "," : "");
            if (element.len == 0 || str_equal(element.data, "NULL") ||
                strpbrk(element.data, "\"\\{}, \t\n"))
                add_quoted(&text, element.data);
            else
                buf_add_str(&text, element.data);
            buf_printf(&cell, "%s%s", i > 0 ? "|" : "", element.data);
        }
        buf_add_char(&text, '}');
        exact(conversion_of("text[]", NULL), buf_str(&text), buf_str(&cell));
    }
    buf_free(&text);
    buf_free(&cell);
    buf_free(&element);
}

static void json_holds_nested_arrays_and_nulls(void **state)
{
    (void)state;
    exact(conversion_of("int4[]", "JSON"), "{{1,NULL},{3,4}}", "[[1,null],[3,4]]");
    exact(conversion_of("int4[]", "JSON"), "{}", "[]");
    exact(conversion_of("bool[]", "JSON"), "{t,f}", "[true,false]");
    exact(conversion_of("float8[]", "JSON"), "{1e+100,NaN}", "[1e+100,\"NaN\"]");
    exact(conversion_of("text[]", "JSON"), "{1,\"a\\\"\n\"}", "[\"1\",\"a\\\"\\u000a\"]");
    exact(conversion_of("bytea[]", "JSON"), "{\"\\\\x00ff\"}", "[\"AP8=\"]");
    exact(conversion_of("bit[]", "JSON"), "{101}", "[\"oA==\"]");
    altered(conversion_of("varbit[]", "JSON"), "{101}", "[\"oA==\"]");
    exact(conversion_of("money[]", "JSON"), "{\"$1,000.00\"}", "[1000.00]");
    exact(conversion_of("jsonb[]", "JSON"), "{\"{\\\"a\\\": 1}\"}", "[{\"a\": 1}]");
    exact(conversion_of("vector[]", "JSON"), "{\"[1,2]\"}", "[[1,2]]");
    altered(conversion_of("numeric[]", "JSON"), "{0.12345678901234567891}",
            "[\"0.12345678901234567891\"]");
    unfit(conversion_of("int4[]", "JSON"), "[0:0]={9}");
    unfit(conversion_of("int4[]", "JSON"), "{{1}");
}

static void vectors_are_repeated_floats(void **state)
{
    (void)state;
    exact(conversion_of("vector", NULL), "[1,-0.1,1.5e-07]", "1|-0.1|1.5e-07");
    exact(conversion_of("halfvec", NULL), "[0.099975586]", "0.099975586");
    exact(conversion_of("vector", "JSON"), "[1,2]", "[1,2]");
    unfit(conversion_of("vector", NULL), "{1:1}/3");
}

static void checksum_forms_describe_the_converted_cell(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"float8", "-0", "0"},
        {"float8", "NaN", "nan"},
        {"float8", "-Infinity", "-inf"},
        {"float4", "0.1", "1.0000000000000001e-01"},
        {"numeric", "-10.50", "-10.5"},
        {"numeric", "NaN", NULL},
        {"text", NULL, NULL},
        {"text", "", ""},
        {"date", "infinity", "2932896"},
        {"timestamp", "1969-12-31 23:59:59", "-1000000"},
        {"interval", "1 year -2 days +00:00:01", "12 -2 1000000"},
        {"int4[]", NULL, ""},
        {"int4[]", "{1,NULL}", ""},
        {"int4[]", "{1,2}", "1,2,"},
        {"text[]", "{\"\",\",\"}", ",LA==,"},
    };
    struct buf form = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct conversion c = conversion_of(cases[i][0], NULL);
        struct span text = span_of(cases[i][1] ? cases[i][1] : "");
        form.len = 0;
        bool present = conversion_checksum_text(&c, cases[i][1] ? &text : NULL, &form);
        assert_int_equal(present, cases[i][2] != NULL);
        assert_string_equal(buf_str(&form), present ? cases[i][2] : "");
    }
    buf_free(&form);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invalid_utf8_does_not_fit),
        cmocka_unit_test(text_becomes_a_type_when_it_parses),
        cmocka_unit_test(random_bytea_is_decoded),
        cmocka_unit_test(bits_fill_bytes_from_the_left),
        cmocka_unit_test(an_array_fits_whole_or_not_at_all),
        cmocka_unit_test(elements_are_unquoted),
        cmocka_unit_test(random_text_arrays_keep_their_elements),
        cmocka_unit_test(json_holds_nested_arrays_and_nulls),
        cmocka_unit_test(vectors_are_repeated_floats),
        cmocka_unit_test(checksum_forms_describe_the_converted_cell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
