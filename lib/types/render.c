#include <inttypes.h>

#include "types/family.h"

void conversion_render(enum bq_type type, const struct wire_field *field, struct buf *out)
{
    switch (type) {
    case BQ_BOOL:
        buf_add_str(out, field->integer ? "true" : "false");
        break;
    case BQ_INT64:
        buf_printf(out, "%" PRId64, (int64_t)field->integer);
        break;
    case BQ_FLOAT64:
        float_render(float_of_field(field), out);
        break;
    case BQ_NUMERIC:
    case BQ_BIGNUMERIC:
        decimal_render(type, field->bytes, out);
        break;
    case BQ_BYTES:
        buf_add_base64(out, field->bytes.data, field->bytes.len);
        break;
    case BQ_DATE:
    case BQ_TIME:
    case BQ_DATETIME:
    case BQ_TIMESTAMP:
        datetime_render(type, field->integer, out);
        break;
    case BQ_STRING:
    case BQ_INTERVAL:
    case BQ_JSON:
        buf_add(out, field->bytes.data, field->bytes.len);
        break;
    }
}
