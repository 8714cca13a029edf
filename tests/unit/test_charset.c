#include "test_config.h"

#include "record/charset.h"

/* The expected texts are what PostgreSQL's convert() gives. */
TEST(text_is_converted_as_postgresql_would)
{
    static const char *const cases[][3] = {
        {"LATIN9", "5 \xa4", "5 \u20ac"},
        {"ISO_8859_5", "\xb0", "\u0410"},
        {"WIN874", "\xa1\xa1\xa1", "\u0e01\u0e01\u0e01"},
        {"WIN1255", "\xe1\xcc\xe0", "\u05d1\u05bc\u05d0"},
        {"WIN1258", "Vi\xea\xf2t A\xcc", "Vi\u00ea\u0323t A\u0300"},
        {"EUC_KR", "\xb0\xa1", "\uac00"},
        {"EUC_JIS_2004", "\xa1\xef-\xa1\xb1\xa4\xa1\xa4\xf7", "\u00a5-\u203e\u3041\u304b\u309a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct charset *charset = charset_open(cases[i][0]);
        for (int round = 0; round < 2; round++) {
            struct span text = span_of(cases[i][1]);
            assert_true(charset_convert(charset, &text));
            if (!span_equal(text, span_of(cases[i][2])))
                fail_msg("%s gives \"%.*s\"", cases[i][0], (int)text.len, text.data);
        }
        charset_close(charset);
    }
}

TEST(a_byte_that_is_no_character_leaves_the_text_alone)
{
    struct charset *charset = charset_open("WIN1258");
    struct span text = span_of("\xea\x81");
    assert_false(charset_convert(charset, &text));
    assert_true(span_equal(text, span_of("\xea\x81")));
    charset_close(charset);
}

TEST(an_encoding_without_a_converter_is_not_supported)
{
    assert_true(charset_supported("UTF8") && charset_supported("SQL_ASCII"));
    assert_false(charset_supported("MULE_INTERNAL"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_converted_as_postgresql_would),
        cmocka_unit_test(a_byte_that_is_no_character_leaves_the_text_alone),
        cmocka_unit_test(an_encoding_without_a_converter_is_not_supported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
