/* types.h: PostgreSQL's types as BigQuery's. No I/O, and safe on any thread.
 *
 * Values arrive as UTF-8 PostgreSQL text under pinned settings: DateStyle=ISO,
 * IntervalStyle=postgres, TimeZone=UTC, extra_float_digits=3, bytea_output=hex, lc_monetary=C.
 * Any other bytes are safe too: they do not fit, and are rescued. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/wire.h"

enum bq_type {
    BQ_STRING,
    BQ_BOOL,
    BQ_INT64,
    BQ_FLOAT64,
    BQ_NUMERIC,
    BQ_BIGNUMERIC,
    BQ_BYTES,
    BQ_DATE,
    BQ_TIME,
    BQ_DATETIME,
    BQ_TIMESTAMP,
    BQ_INTERVAL,
    BQ_JSON,
};

/* "INT64" and so on. Parsing ignores case, and takes the REST API's legacy names too. */
const char *bq_type_name(enum bq_type type);
bool bq_type_parse(const char *name, enum bq_type *type);
/* "INT64" or "ARRAY<INT64>", with any spaces around the words. */
bool bq_type_parse_column(struct span text, enum bq_type *target, bool *repeated);
bool bq_type_can_be_key(enum bq_type type);
bool bq_type_can_cluster(enum bq_type type);
/* The FieldDescriptorProto.Type number under which conversion_encode() sends it. */
int bq_type_proto_type(enum bq_type type);

/* A column's type as the catalog describes it, with domains resolved at every level. */
struct source_type {
    uint32_t oid;     /* of the base type; for an array, of its element's */
    const char *name; /* its typname, which identifies an extension's types */
    bool from_extension;
    int32_t typmod;
    bool is_array;
    char delimiter;  /* between an array's elements */
    int money_scale; /* fraction digits under the database's own lc_monetary */
};

/* How one column's text becomes a BigQuery value. Plain data: copy it freely. */
struct conversion {
    enum bq_type target;
    bool repeated;
    /* Private to this folder. */
    uint8_t reader;
    bool from_array;
    char delimiter;
    int8_t money_scale;
};

enum type_dialect {
    TYPE_DIALECT_PGBQ,
    TYPE_DIALECT_DATASTREAM,
};

/* wanted is the user's choice, such as "STRING" or "ARRAY<INT64>", or NULL for the default.
 * Fails with ERR_CONFIG, naming the choices, if the source cannot become that. */
int conversion_choose(const struct source_type *source, enum type_dialect dialect,
                      const char *wanted, struct conversion *conversion, struct err *err);

bool conversion_equal(const struct conversion *a, const struct conversion *b);
/* A short, stable spelling for stored state, and its inverse. */
void conversion_format(const struct conversion *conversion, struct buf *out);
bool conversion_parse(const char *text, struct conversion *conversion);

enum fit {
    FIT_EXACT,
    FIT_ALTERED, /* a stand-in was written: rescue the source text */
    FIT_NONE,    /* nothing was written: the cell is NULL; rescue the source text */
};

/* Appends text to a protobuf row as the given field. */
enum fit conversion_encode(const struct conversion *conversion, struct span text, uint32_t field,
                           struct buf *row);

/* Appends the readable, exact text of one encoded value: decimals as digits, times as ISO 8601,
 * bytes as base64. A repeated column is sent unpacked, so each element is a field of its own. */
void conversion_render(enum bq_type type, const struct wire_field *field, struct buf *out);

/* For a DATE, DATETIME or TIMESTAMP target that is not repeated: what the cell would hold, a
 * stand-in included, as microseconds since 1970. False if the cell would be NULL. */
bool conversion_epoch_micros(const struct conversion *c, struct span text, int64_t *micros);

/* A cell's checksum form is a string that both sides can compute. This appends a GoogleSQL
 * expression for it, of type STRING, which is NULL for a NULL cell. */
void conversion_checksum_sql(const struct conversion *c, const char *quoted_column,
                             struct buf *out);
/* Appends the form of what the cell holds once the source text is converted, or returns false if
 * it holds NULL. A repeated column is never NULL: it reads as empty. */
bool conversion_checksum_text(const struct conversion *c, const struct span *text_or_null,
                              struct buf *out);

/* Whether a test holds for each element that is not NULL, in an array of any shape. */
bool array_all(struct span text, char delimiter,
               bool (*test)(const void *context, struct span element), const void *context);
