/* checksum.c: each cell as a string that BigQuery and pgbq compute alike.
 * The forms avoid whatever BigQuery leaves unspecified: how CAST spells a float, a decimal or a
 * time, the sign of zero and of NaN, and JSON's key order, escapes and spelling of numbers. */
#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>

#include "types/family.h"

/* In these templates, @ stands for the value. */
#define FLOAT_FORM(value)                                                                          \
    "CASE WHEN IS_NAN(" value ") THEN 'nan' WHEN " value " = 0 THEN '0' "                          \
    "ELSE FORMAT('%.16e', " value ") END"
#define DECIMAL_FORM(scale, value) "RTRIM(RTRIM(FORMAT('%." scale "f', " value "), '0'), '.')"

/* JSON is cut into tokens. A value's step is its depth with its key, or with how many tokens into
 * its array it starts. Its place is the sum of the hashes of its step and of those of the arrays
 * and objects around it. Each value and opening bracket is hashed with its place, and the hashes
 * are summed: so a value counts where it stands, and the order of keys does not count.
 * Numbers are compared as doubles, but for the 64-bit integers that a double cannot tell apart. */
#define JSON_WIDE_FROM 9007199254740992.0
#define JSON_WIDE_TO 18446744073709551616.0
#define SQL_NUMBER(constant) SQL_TEXT(constant)
#define SQL_TEXT(text) #text
#define JSON_AS_FLOAT "SAFE_CAST(_pgbq_raw AS FLOAT64)"
/* clang-format off */
#define SHORT_MD5(text) "CAST(CONCAT('0x', SUBSTR(TO_HEX(MD5(" text ")), 1, 9)) AS INT64)"
#define JSON_TOKENS                                                                                \
    "SELECT _pgbq_at, CASE "                                                                       \
        "WHEN STARTS_WITH(_pgbq_raw, '\"') THEN CONCAT(IF(ENDS_WITH(_pgbq_raw, ':'), 'k', 's'), "  \
            "JSON_VALUE(SAFE.PARSE_JSON(RTRIM(_pgbq_raw, ':')))) "                                 \
        "WHEN " JSON_AS_FLOAT " IS NULL THEN _pgbq_raw "                                           \
        "WHEN ABS(" JSON_AS_FLOAT ") BETWEEN " SQL_NUMBER(JSON_WIDE_FROM) " AND "                  \
            SQL_NUMBER(JSON_WIDE_TO) " THEN " DECIMAL_FORM("9", "SAFE_CAST(_pgbq_raw AS NUMERIC)") \
        " ELSE " FLOAT_FORM(JSON_AS_FLOAT) " END AS _pgbq_token, "                                 \
        "CASE WHEN _pgbq_raw IN ('[', '{') THEN 1 WHEN _pgbq_raw IN (']', '}') THEN -1 "           \
        "ELSE 0 END AS _pgbq_nests "                                                               \
    "FROM UNNEST(REGEXP_EXTRACT_ALL(TO_JSON_STRING(@), "                                           \
        "r'\"(?:[^\"\\\\]|\\\\.)*\":?|[\\[\\]{}]|[-+.\\w]+')) AS _pgbq_raw "                       \
    "WITH OFFSET AS _pgbq_at"
/* Both brackets of a pair have the depth outside them, so there the one follows the other. */
#define JSON_DEPTHS                                                                                \
    "SELECT *, LAG(_pgbq_token, 1, '') OVER (ORDER BY _pgbq_at) AS _pgbq_before, "                 \
        "SUM(_pgbq_nests) OVER (ORDER BY _pgbq_at) - IF(_pgbq_nests = 1, 1, 0) AS _pgbq_depth "    \
    "FROM (" JSON_TOKENS ")"
#define AT_SAME_DEPTH " OVER (PARTITION BY _pgbq_depth ORDER BY _pgbq_at)"
/* A closing bracket takes its opening one's, and so the same step. */
#define OF_OPENING(column) "IF(_pgbq_nests = -1, LAG(" column ")" AT_SAME_DEPTH ", " column ")"
#define JSON_STEPS                                                                                 \
    "SELECT *, CONCAT(CAST(_pgbq_depth AS STRING), '/', "                                          \
        "IF(STARTS_WITH(" OF_OPENING("_pgbq_before") ", 'k'), " OF_OPENING("_pgbq_before") ", "    \
        "CAST(" OF_OPENING("_pgbq_at") " - MAX(IF(_pgbq_before IN ('[', '{') AND _pgbq_nests != "  \
        "-1, _pgbq_at, 0))" AT_SAME_DEPTH " AS STRING))) AS _pgbq_step "                           \
    "FROM (" JSON_DEPTHS ")"
#define JSON_PLACES                                                                                \
    "SELECT *, SUM(_pgbq_nests * " SHORT_MD5("_pgbq_step") ") OVER (ORDER BY _pgbq_at) + "         \
        "IF(_pgbq_nests = 0, " SHORT_MD5("_pgbq_step") ", 0) AS _pgbq_place "                      \
    "FROM (" JSON_STEPS ")"
#define JSON_FORM                                                                                  \
    "(SELECT CAST(SUM(" SHORT_MD5("CONCAT(CAST(_pgbq_place AS STRING), '|', _pgbq_token)") ") "    \
    "AS STRING) FROM (" JSON_PLACES ") "                                                           \
    "WHERE @ IS NOT NULL AND _pgbq_nests != -1 AND NOT STARTS_WITH(_pgbq_token, 'k'))"
/* clang-format on */

static const char *const sql_forms[BQ_TYPE_COUNT] = {
    [BQ_STRING] = "@",
    [BQ_BOOL] = "CAST(@ AS STRING)",
    [BQ_INT64] = "CAST(@ AS STRING)",
    [BQ_FLOAT64] = FLOAT_FORM("@"),
    [BQ_NUMERIC] = DECIMAL_FORM("9", "@"),
    [BQ_BIGNUMERIC] = DECIMAL_FORM("38", "@"),
    [BQ_BYTES] = "TO_BASE64(@)",
    [BQ_DATE] = "CAST(UNIX_DATE(@) AS STRING)",
    [BQ_TIME] = "CAST(TIME_DIFF(@, TIME '00:00:00', MICROSECOND) AS STRING)",
    [BQ_DATETIME] = "CAST(UNIX_MICROS(TIMESTAMP(@, 'UTC')) AS STRING)",
    [BQ_TIMESTAMP] = "CAST(UNIX_MICROS(@) AS STRING)",
    [BQ_INTERVAL] = "FORMAT('%d %d %d', EXTRACT(YEAR FROM @) * 12 + EXTRACT(MONTH FROM @), "
                    "EXTRACT(DAY FROM @), ((EXTRACT(HOUR FROM @) * 60 + EXTRACT(MINUTE FROM @)) "
                    "* 60 + EXTRACT(SECOND FROM @)) * 1000000 + EXTRACT(MICROSECOND FROM @))",
    [BQ_JSON] = JSON_FORM,
};

/* A comma ends each element of a repeated column, so a string there must not hold one. */
static bool needs_base64(const struct conversion *c)
{
    return c->repeated && c->target == BQ_STRING;
}

static void add_sql_form(const char *form, const char *value, struct buf *out)
{
    for (; *form; form++) {
        if (*form == '@')
            buf_add_str(out, value);
        else
            buf_add_char(out, *form);
    }
}

void conversion_checksum_sql(const struct conversion *c, const char *quoted_column, struct buf *out)
{
    const char *form = needs_base64(c) ? "TO_BASE64(CAST(@ AS BYTES))" : sql_forms[c->target];
    if (!c->repeated) {
        add_sql_form(form, quoted_column, out);
        return;
    }
    buf_add_str(out, "ARRAY_TO_STRING(ARRAY(SELECT CONCAT(");
    add_sql_form(form, "_pgbq_element", out);
    buf_printf(out,
               ", ',') FROM UNNEST(%s) AS _pgbq_element WITH OFFSET AS _pgbq_index "
               "ORDER BY _pgbq_index), '')",
               quoted_column);
}

static void add_float_form(double value, struct buf *out)
{
    if (isnan(value))
        buf_add_str(out, "nan");
    else if (value == 0)
        buf_add_char(out, '0');
    else
        float_render_scientific(value, out);
}

static enum fit add_value_form(const struct conversion *c, struct span text, uint32_t unused,
                               struct buf *out);

static void add_json_number_form(struct span text, struct buf *out)
{
    struct number number;
    number_parse(text, &number);
    double value = float_of_number(&number);
    if (fabs(value) < JSON_WIDE_FROM || fabs(value) > JSON_WIDE_TO)
        add_float_form(value, out);
    else
        add_value_form(&(struct conversion){.target = BQ_NUMERIC}, text, 0, out);
}

/* Takes one token of valid JSON. */
static void add_json_token(struct span *in, struct buf *out)
{
    struct span text;
    if (jsontext_scan_string(in, &text)) {
        scan_spaces(in);
        buf_add_char(out, scan_char(in, ':') ? 'k' : 's');
        jsontext_unescape(text, out);
    } else if (jsontext_scan_number(in, &text)) {
        add_json_number_form(text, out);
    } else {
        const char *start = in->data;
        if (!scan_word(in, "true") && !scan_word(in, "false") && !scan_word(in, "null"))
            scan_skip(in, 1);
        buf_add(out, start, (size_t)(in->data - start));
    }
}

/* The first nine hex digits, which leaves a sum room for more tokens than a row can hold. */
static int64_t short_md5(struct span text)
{
    uint8_t digest[EVP_MAX_MD_SIZE] = {0};
    EVP_Digest(text.data, text.len, digest, NULL, EVP_md5(), NULL);
    int64_t value = 0;
    for (size_t i = 0; i < 5; i++)
        value = value << 8 | digest[i];
    return value >> 4;
}

struct json_walk {
    struct span in;
    int64_t at; /* tokens taken */
    struct buf token, scratch;
    int64_t sum;
};

/* False at a closing bracket, and at the end. */
static bool take_json_token(struct json_walk *walk)
{
    while (is_space(scan_peek(&walk->in)) || scan_peek(&walk->in) == ',')
        scan_skip(&walk->in, 1);
    if (walk->in.len == 0)
        return false;
    walk->token.len = 0;
    add_json_token(&walk->in, &walk->token);
    walk->at++;
    return *walk->token.data != ']' && *walk->token.data != '}';
}

/* Sums the values up to a closing bracket, or the end. Valid JSON bounds the recursion. */
static void sum_json_values(struct json_walk *walk, int depth, int64_t outer_place)
{
    struct buf *text = &walk->scratch;
    for (int64_t first = walk->at + 1; take_json_token(walk);) {
        text->len = 0;
        buf_printf(text, "%d/", depth);
        if (*walk->token.data == 'k') {
            buf_add(text, walk->token.data, walk->token.len);
            take_json_token(walk);
        } else {
            buf_printf(text, "%" PRId64, walk->at - first);
        }
        int64_t place = outer_place + short_md5(buf_span(text));
        text->len = 0;
        buf_printf(text, "%" PRId64 "|", place);
        buf_add(text, walk->token.data, walk->token.len);
        walk->sum += short_md5(buf_span(text));
        if (*walk->token.data == '[' || *walk->token.data == '{')
            sum_json_values(walk, depth + 1, place);
    }
}

static void add_json_form(struct span json, struct buf *out)
{
    struct json_walk walk = {.in = json};
    sum_json_values(&walk, 0, 0);
    buf_free(&walk.token);
    buf_free(&walk.scratch);
    buf_printf(out, "%" PRId64, walk.sum);
}

static void add_field_form(const struct conversion *c, struct span text,
                           const struct wire_field *field, struct buf *out)
{
    struct interval interval;
    switch (c->target) {
    case BQ_FLOAT64:
        add_float_form(float_of_field(field), out);
        break;
    case BQ_DATE:
        conversion_render(BQ_INT64, field, out);
        break;
    case BQ_TIME:
    case BQ_DATETIME:
    case BQ_TIMESTAMP:
        buf_printf(out, "%" PRId64, datetime_micros(c->target, field->integer));
        break;
    case BQ_INTERVAL:
        interval_parse(span_trimmed(text), &interval);
        buf_printf(out, "%" PRId64 " %" PRId64 " %" PRId64, interval.months, interval.days,
                   interval.micros);
        break;
    case BQ_JSON:
        add_json_form(field->bytes, out);
        break;
    default:
        conversion_render(needs_base64(c) ? BQ_BYTES : c->target, field, out);
    }
}

/* The form of one element of a repeated column, or of the whole of any other. */
static enum fit add_value_form(const struct conversion *c, struct span text, uint32_t unused,
                               struct buf *out)
{
    (void)unused;
    struct buf encoded = {0};
    enum fit fit = (c->repeated ? element_encode : conversion_encode)(c, text, 1, &encoded);
    struct span message = buf_span(&encoded);
    struct wire_field field;
    if (wire_next(&message, &field))
        add_field_form(c, text, &field, out);
    if (c->repeated)
        buf_add_char(out, ',');
    buf_free(&encoded);
    return fit;
}

bool conversion_checksum_text(const struct conversion *c, const struct span *text_or_null,
                              struct buf *out)
{
    if (!c->repeated)
        return text_or_null && add_value_form(c, *text_or_null, 0, out) != FIT_NONE;
    if (text_or_null)
        array_each(c, *text_or_null, add_value_form, 0, out);
    return true;
}
