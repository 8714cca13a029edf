#include "bigquery/rejected.h"

#include "base/clock.h"
#include "bigquery/resource.h"
#include "bigquery/sql.h"

enum {
    PIECE_BYTES = 1000 * 1000
};

enum {
    PIPELINE = 1,
    TARGET,
    SEQ,
    COLUMN,
    PIECE,
    PIECES,
    OP,
    REASON,
    VALUE,
    AT,
    SOURCE,
    CHANGE,
    ORDER
};
static const struct own_column columns[] = {
    {"pipeline", BQ_STRING},
    {"target", BQ_STRING},
    {"seq", BQ_STRING},
    {"column_name", BQ_STRING},
    {"piece", BQ_INT64},
    {"pieces", BQ_INT64},
    {"op", BQ_STRING},
    {"reason", BQ_STRING},
    {"value", BQ_STRING},
    {"rejected_at", BQ_TIMESTAMP},
    {"source_table", BQ_STRING},
    {"_CHANGE_TYPE", BQ_STRING},
    {"_CHANGE_SEQUENCE_NUMBER", BQ_STRING},
};

struct row_format *rejected_format(void)
{
    return row_format_own(columns, COUNT_OF(columns));
}

/* The caller ends the row. What a purge writes outranks any replay of the same piece. */
static size_t begin_row(struct buf *out, const struct reject *reject, const char *target,
                        int64_t piece, const char *change, bool purges)
{
    size_t begun = wire_begin(out, ROWS_FIELD);
    wire_add_bytes(out, PIPELINE, span_of(reject->plan->settings->name));
    wire_add_bytes(out, TARGET, span_of(target));
    wire_add_bytes(out, SOURCE, span_of(reject->plan->title));
    wire_add_bytes(out, SEQ, span_of(position_text(&reject->position).text));
    wire_add_bytes(out, COLUMN, span_of(reject->column));
    wire_add_int(out, PIECE, piece);
    wire_add_bytes(out, OP, span_of(reject->op));
    wire_add_bytes(out, REASON, span_of(reject->reason));
    wire_add_bytes(out, CHANGE, span_of(change));
    wire_add_bytes(out, ORDER, span_of(purges ? "1" : "0"));
    return begun;
}

static size_t piece_len(struct span rest)
{
    size_t len = rest.len < PIECE_BYTES ? rest.len : PIECE_BYTES;
    while (len < rest.len && (rest.data[len] & 0xc0) == 0x80)
        len--;
    return len;
}

static struct span after(struct span text, size_t len)
{
    return (struct span){text.data + len, text.len - len};
}

void rejected_add(const struct reject_sink *sink, const struct reject *reject, struct span value)
{
    if (reject->withheld)
        value.len = 0;
    int64_t pieces = value.len == 0;
    for (struct span rest = value; rest.len > 0; rest = after(rest, piece_len(rest)))
        pieces++;
    for (int64_t piece = 0; piece < pieces; piece++) {
        struct buf *out = sink->room(sink->context);
        size_t len = piece_len(value);
        size_t begun = begin_row(out, reject, reject->plan->name, piece, "UPSERT", false);
        wire_add_int(out, PIECES, pieces);
        wire_add_int(out, AT, clock_wall());
        if (!reject->withheld)
            wire_add_bytes(out, VALUE, (struct span){value.data, len});
        wire_end(out, begun);
        value = after(value, len);
    }
}

void rejected_add_row(const struct reject_sink *sink, const struct reject *reject,
                      const json_t *row)
{
    char *text = json_dumps(row, JSON_COMPACT);
    rejected_add(sink, reject, span_of(text));
    free(text);
}

int rejected_ensure_table(struct bq_rest *rest, const struct settings *settings,
                          const char *dataset, struct err *err)
{
    json_t *table =
        json_pack("{s:s, s:{s:o}, s:{s:{s:[s,s,s,s,s]}}, s:{s:[s,s,s]}}", "description",
                  "Rows and values that pgbq could not put into their own table.", "schema",
                  "fields", row_format_own_fields(columns, COUNT_OF(columns)), "tableConstraints",
                  "primaryKey", "columns", "pipeline", "target", "seq", "column_name", "piece",
                  "clustering", "fields", "pipeline", "target", "seq");
    int rc = resource_ensure_shared(rest, settings, dataset, REJECTED_TABLE, table, NULL, err);
    json_decref(table);
    return rc;
}

struct blanking {
    const struct plan *plan;
    const struct reject_sink *sink;
};

static int add_blank(void *context, const char *const *cells, size_t count, struct err *err)
{
    const struct blanking *purge = context;
    struct reject reject = {.plan = purge->plan};
    if (count != 7 || strlen(cells[0]) != POSITION_TEXT_LEN ||
        !position_read(cells[0], &reject.position))
        return err_set(err, ERR_FAILED, REJECTED_TABLE " holds a row that pgbq did not write");
    /* What follows a colon is BigQuery's, and may quote the value. */
    char *reason = str_printf("%.*s; its value has since been withheld",
                              (int)strcspn(cells[4], ":"), cells[4]);
    reject.column = cells[1];
    reject.op = cells[3];
    reject.reason = reason;
    int64_t piece = strtoll(cells[2], NULL, 10);
    struct buf *out = purge->sink->room(purge->sink->context);
    size_t begun = begin_row(out, &reject, cells[6], piece, piece == 0 ? "UPSERT" : "DELETE", true);
    wire_add_int(out, PIECES, 1);
    wire_add_int(out, AT, strtoll(cells[5], NULL, 10));
    wire_end(out, begun);
    free(reason);
    return 0;
}

/* A row in several pieces counts as holding every column. */
static void add_holds_any(struct buf *sql, const struct strings *names)
{
    buf_add_str(sql, " AND (column_name = '' AND pieces > 1");
    VEC_EACH(name, *names) {
        buf_add_str(sql, " OR column_name = ");
        bq_add_string(sql, *name);
        for (const char *opening = "\"["; *opening; opening++) {
            char *member = str_printf("\"%s\":%c", *name, *opening);
            buf_add_str(sql, " OR column_name = '' AND STRPOS(value, ");
            bq_add_string(sql, member);
            buf_add_str(sql, ") > 0");
            free(member);
        }
    }
    buf_add_char(sql, ')');
}

int rejected_purge(struct bq_rest *rest, const struct plan *plan, const char *dataset,
                   const struct protection *hidden, const struct reject_sink *sink, struct err *err)
{
    int rc = resource_get(rest, dataset, REJECTED_TABLE, NULL, err);
    if (rc <= 0)
        return rc;
    struct buf sql = {0};
    buf_add_str(
        &sql, "SELECT IFNULL(seq, ''), IFNULL(column_name, ''), IFNULL(piece, 0), IFNULL(op, ''),"
              " IFNULL(reason, ''), IFNULL(UNIX_MICROS(rejected_at), 0), IFNULL(target, '') FROM ");
    bq_add_table(&sql, plan->settings->project, dataset, REJECTED_TABLE);
    buf_add_str(&sql, " WHERE value IS NOT NULL AND pipeline = ");
    bq_add_string(&sql, plan->settings->name);
    buf_add_str(&sql, " AND source_table = ");
    bq_add_string(&sql, plan->title);
    if (!hidden->table)
        add_holds_any(&sql, &hidden->columns);
    struct bq_query query = {.sql = buf_str(&sql),
                             .location = plan->settings->location,
                             .purpose = "purge",
                             .on_row = add_blank,
                             .context = &(struct blanking){plan, sink}};
    rc = bq_query_run(rest, &query, err);
    buf_free(&sql);
    return rc;
}
