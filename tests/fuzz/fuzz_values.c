/* Any bytes through any conversion of a single value. The first two bytes choose it. */
#include <assert.h>
#include <jansson.h>
#include <unistr.h>

#include "types/types.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_json(struct span text)
{
    json_error_t error;
    json_t *json = json_loadb(text.data, text.len,
                              JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    assert(json || json_error_code(&error) == json_error_null_byte_in_key);
    json_decref(json);
}

/* What is rendered reads back, as text, to the same field. */
static void check_round_trip(enum bq_type target, const struct wire_field *field, struct span row)
{
    struct source_type text = {.oid = 25, .name = "text"};
    struct conversion c;
    struct err err;
    struct buf rendered = {0};
    struct buf again = {0};
    conversion_choose(&text, TYPE_DIALECT_PGBQ, bq_type_name(target), &c, &err);
    conversion_render(target, field, &rendered);
    if (target != BQ_BYTES && target != BQ_INTERVAL && target != BQ_JSON) {
        assert(conversion_encode(&c, buf_span(&rendered), 1, &again) == FIT_EXACT);
        assert(span_equal(buf_span(&again), row));
    }
    assert(u8_check((const uint8_t *)buf_str(&rendered), rendered.len) == NULL);
    buf_free(&rendered);
    buf_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t oids[] = {16,   17,   20,   25,   114,  701,  790,  1082, 1083,
                                    1114, 1184, 1186, 1266, 1560, 1562, 1700, 3802, 20000};
    if (size < 2)
        return 0;
    struct source_type source = {
        .oid = oids[data[0] % COUNT_OF(oids)],
        .name = "hstore",
        .from_extension = oids[data[0] % COUNT_OF(oids)] == 20000,
        .typmod = -1,
        .money_scale = data[1] >> 4,
    };
    const char *wanted = (data[1] & 15) <= BQ_JSON ? bq_type_name(data[1] & 15) : NULL;
    struct conversion c;
    struct err err;
    if (conversion_choose(&source, TYPE_DIALECT_PGBQ, wanted, &c, &err) != 0)
        return 0;

    struct span text = {(const char *)data + 2, size - 2};
    struct buf row = {0};
    struct buf form = {0};
    bool written = conversion_encode(&c, text, 1, &row) != FIT_NONE;
    assert(written == (row.len > 0));
    assert(written == conversion_checksum_text(&c, &text, &form));
    int64_t micros;
    bool dated = c.target == BQ_DATE || c.target == BQ_DATETIME || c.target == BQ_TIMESTAMP;
    assert((written && dated) == conversion_epoch_micros(&c, text, &micros));
    if (written) {
        struct span message = buf_span(&row);
        struct wire_field field;
        assert(wire_next(&message, &field) && message.len == 0);
        if (c.target == BQ_JSON)
            check_json(field.bytes);
        check_round_trip(c.target, &field, buf_span(&row));
    }
    buf_free(&row);
    buf_free(&form);
    return 0;
}
