/* row_format.h: the protobuf message that a table's rows are sent as.
 * Immutable, and shared between threads by reference count. */
#pragma once

#include <jansson.h>

#include "base/wire.h"
#include "plan/plan.h"
#include "record/position.h"

/* Access controls that users have put on a table. Values under them stay out of other places. */
struct protection {
    bool table;
    struct strings columns; /* physical names */
};

struct row_format {
    atomic_int references;
    struct buf descriptor;
    struct plan *plan; /* NULL for pgbq's own tables */
    struct protection protection;
};

/* A plan's rows start with these two fields, at fixed offsets. */
enum row_field {
    FIELD_SEQ = 1,
    FIELD_SYNCED_AT,
    FIELD_OP,
    FIELD_COMMITTED_AT,
    FIELD_XID,
    FIELD_KEY,
    FIELD_RESCUED,
    FIELD_UNCHANGED,
    FIELD_FIRST_COLUMN,
};
enum {
    ROW_SEQ_AT = 2,
    ROW_SYNCED_AT = ROW_SEQ_AT + POSITION_TEXT_LEN + 1,
    ROW_HEAD_LEN = ROW_SYNCED_AT + 8,
    /* The field of ProtoRows that holds each row. */
    ROWS_FIELD = 1,
};
/* Under the smallest request limit that Google has published, with room for the descriptor. */
#define LARGEST_ROW ((size_t)9 * 1000 * 1000)

/* A column of one of pgbq's own tables. Its field number is its place in the list, from 1. */
struct own_column {
    const char *name;
    enum bq_type type;
};

struct row_format *row_format_new(struct plan *plan, const struct protection *protection);
struct row_format *row_format_own(const struct own_column *columns, size_t count);
struct row_format *row_format_ref(struct row_format *format);
void row_format_unref(struct row_format *format);

/* The columns of a plan's physical table, and of one of pgbq's own, as REST spells them. */
json_t *row_format_fields(const struct plan *plan);
json_t *row_format_own_fields(const struct own_column *columns, size_t count);

/* Appends _pgbq_rescued to the row that is being written. */
void row_add_rescued(struct buf *out, const json_t *rescued);
/* Sets _pgbq_synced_at in each of a serialized ProtoRows' rows. */
void rows_stamp(struct buf *rows, int64_t now);
