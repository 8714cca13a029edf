#include "types/family.h"

/* FieldDescriptorProto.Type */
enum {
    PROTO_DOUBLE = 1,
    PROTO_INT64 = 3,
    PROTO_INT32 = 5,
    PROTO_BOOL = 8,
    PROTO_STRING = 9,
    PROTO_BYTES = 12,
};

static const struct {
    const char *name;
    const char *spellings[2];
    int proto_type;
    bool can_be_key;
    bool can_cluster;
} bq_types[BQ_TYPE_COUNT] = {
    [BQ_STRING] = {"STRING", {"string"}, PROTO_STRING, true, true},
    [BQ_BOOL] = {"BOOL", {"bool", "boolean"}, PROTO_BOOL, true, true},
    [BQ_INT64] = {"INT64", {"int64", "integer"}, PROTO_INT64, true, true},
    [BQ_FLOAT64] = {"FLOAT64", {"float64", "float"}, PROTO_DOUBLE, false, false},
    [BQ_NUMERIC] = {"NUMERIC", {"numeric", "decimal"}, PROTO_BYTES, true, true},
    [BQ_BIGNUMERIC] = {"BIGNUMERIC", {"bignumeric", "bigdecimal"}, PROTO_BYTES, true, true},
    [BQ_BYTES] = {"BYTES", {"bytes"}, PROTO_BYTES, true, false},
    [BQ_DATE] = {"DATE", {"date"}, PROTO_INT32, true, true},
    [BQ_TIME] = {"TIME", {"time"}, PROTO_INT64, false, false},
    [BQ_DATETIME] = {"DATETIME", {"datetime"}, PROTO_INT64, true, true},
    [BQ_TIMESTAMP] = {"TIMESTAMP", {"timestamp"}, PROTO_INT64, true, true},
    [BQ_INTERVAL] = {"INTERVAL", {"interval"}, PROTO_STRING, false, false},
    [BQ_JSON] = {"JSON", {"json"}, PROTO_STRING, false, false},
};

const char *bq_type_name(enum bq_type type)
{
    return bq_types[type].name;
}

bool bq_type_parse(const char *name, enum bq_type *type)
{
    for (enum bq_type each = 0; each < BQ_TYPE_COUNT; each++) {
        for (size_t i = 0; i < COUNT_OF(bq_types[each].spellings); i++) {
            const char *spelling = bq_types[each].spellings[i];
            if (spelling && span_spells(span_of(name), spelling)) {
                *type = each;
                return true;
            }
        }
    }
    return false;
}

bool bq_type_parse_column(struct span text, enum bq_type *target, bool *repeated)
{
    text = span_trimmed(text);
    const char *open = memchr(text.data, '<', text.len);
    *repeated = open != NULL;
    if (open) {
        struct span word = {text.data, (size_t)(open - text.data)};
        if (!span_spells(span_trimmed(word), "array") || text.data[text.len - 1] != '>')
            return false;
        text = span_trimmed((struct span){open + 1, text.len - word.len - 2});
    }
    char *name = str_ndup(text.data, text.len);
    bool known = bq_type_parse(name, target);
    free(name);
    return known;
}

bool bq_type_can_be_key(enum bq_type type)
{
    return bq_types[type].can_be_key;
}

bool bq_type_can_cluster(enum bq_type type)
{
    return bq_types[type].can_cluster;
}

int bq_type_proto_type(enum bq_type type)
{
    return bq_types[type].proto_type;
}
