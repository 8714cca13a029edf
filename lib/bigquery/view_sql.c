/* view_sql.c: a view is a chain of stages, each of which adds to the columns of the one before.
 * When they outgrow what BigQuery allows a view, those so far become a view of their own. */
#include "bigquery/view_sql.h"

#include <inttypes.h>

#include "base/map.h"
#include "bigquery/encoder.h"
#include "bigquery/sql.h"
#include "plan/names.h"

enum {
    STAGE_COLUMNS = 150, /* so that one stage fits a view, however long the names */
    STAGES_BYTES = LONGEST_VIEW - 1024,
};

enum shape {
    SHAPE_TABLE,   /* the physical table's rows as they are */
    SHAPE_CURRENT, /* a log's rows that no later one has ended */
    SHAPE_SOFT,    /* those, and the last values of deleted rows */
    SHAPE_HISTORY, /* every version, with its period */
};

struct builder {
    struct buf sql;    /* of the stage that is being written */
    struct buf stages; /* a WITH clause */
    int stage_count, rescued_stages;
    struct views parts;
    struct strings names; /* see shown_names() */
    const struct plan *plan;
    const char *table; /* quoted */
    const char *rows;  /* the same, or a subquery that stands for it */
    bool has_rescued;
    enum shape shape;
};

static void add(struct builder *builder, const char *text)
{
    buf_add_str(&builder->sql, text);
}

static void add_column(struct builder *builder, const struct plan_column *column)
{
    add(builder, "_pgbq_t.");
    bq_add_name(&builder->sql, column->physical);
}

/* Before the stage that has been written, or the last SELECT, joins the others. */
static void make_room(struct builder *builder)
{
    const struct plan *plan = builder->plan;
    struct buf *stages = &builder->stages;
    if (stages->len == 0 || stages->len + builder->sql.len <= STAGES_BYTES)
        return;
    buf_printf(stages, "SELECT * FROM _pgbq_%d", builder->stage_count);
    /* Named for what it holds, so that no view that reads it ever sees it change. */
    char *name = str_printf(COLUMN_PREFIX "part_%016" PRIx64, hash_text(0, buf_str(stages)));
    *VEC_ADD(builder->parts) = (struct view){name, buf_take(stages), true};
    buf_printf(stages, "WITH _pgbq_%d AS (SELECT * FROM ", builder->stage_count);
    bq_add_table(stages, plan->settings->project, plan->dataset, name);
    buf_add_str(stages, ")\n");
}

static void end_stage(struct builder *builder)
{
    make_room(builder);
    buf_printf(&builder->stages, "%s _pgbq_%d AS (\n%s\n)\n", builder->stages.len ? "," : "WITH",
               ++builder->stage_count, buf_str(&builder->sql));
    builder->sql.len = 0;
}

static void add_from(struct builder *builder)
{
    if (builder->stage_count == 0)
        buf_printf(&builder->sql, "\nFROM %s AS _pgbq_t", builder->rows);
    else
        buf_printf(&builder->sql, "\nFROM _pgbq_%d AS _pgbq_t", builder->stage_count);
}

/* Something to work out for each of some columns. */
struct pass {
    bool (*wants)(const struct builder *builder, const struct plan_column *column);
    const char *opening;
    void (*add)(struct builder *builder, const struct plan_column *column);
    void (*close)(struct builder *builder);
    const char
        *spends; /* the earlier results that it leaves out: a view has at most 10,000 fields */
};

static void add_stage(struct builder *builder, const struct pass *pass, const size_t *chosen,
                      size_t count)
{
    add(builder, "SELECT *");
    for (size_t i = 0; pass->spends && i < count; i++)
        buf_printf(&builder->sql, "%s%s%zu%s", i == 0 ? " EXCEPT (" : "", pass->spends, chosen[i],
                   i + 1 < count ? ", " : ")");
    add(builder, pass->opening);
    for (size_t i = 0; i < count; i++)
        pass->add(builder, &builder->plan->columns.items[chosen[i]]);
    pass->close(builder);
    end_stage(builder);
}

static void add_pass(struct builder *builder, const struct pass *pass)
{
    size_t chosen[STAGE_COLUMNS], count = 0, total = builder->plan->columns.count;
    for (size_t i = 0; i < total; i++) {
        if (pass->wants(builder, &builder->plan->columns.items[i]))
            chosen[count++] = i;
        if (count == STAGE_COLUMNS || (count > 0 && i + 1 == total)) {
            add_stage(builder, pass, chosen, count);
            count = 0;
        }
    }
}

static size_t index_of(const struct builder *builder, const struct plan_column *column)
{
    return (size_t)(column - builder->plan->columns.items);
}

static bool is_shown(const struct builder *builder, const struct plan_column *column)
{
    bool shows_past = builder->shape == SHAPE_TABLE || builder->shape == SHAPE_HISTORY;
    return shows_past ? column_is_stored(builder->plan, column) : column_is_delivered(column);
}

/* Whether a row may lack the column's value, and take it from the row before. */
static bool is_carried(const struct builder *builder, const struct plan_column *column)
{
    const struct plan *plan = builder->plan;
    return builder->shape != SHAPE_TABLE && is_shown(builder, column) &&
           plan->identity == IDENTITY_KEY && plan_streams(plan) &&
           !key_contains(&plan->key, index_of(builder, column)) &&
           (column->toastable || builder->shape == SHAPE_SOFT);
}

static void add_key(struct builder *builder)
{
    const struct plan *plan = builder->plan;
    if (plan->derived_key) {
        add(builder, COLUMN_KEY);
        return;
    }
    VEC_EACH(index, plan->key) {
        add(builder, index == plan->key.items ? "" : ", ");
        add_column(builder, &plan->columns.items[*index]);
    }
}

/* A masking rule that blanks or shortens _pgbq_key would net unrelated rows; one that hashes it
 * does no harm. Rows from before a table had its present key may rightly have none. */
static void add_mask_guard(struct builder *builder)
{
    const struct plan *plan = builder->plan;
    add(builder, "\n  AND (SELECT IF(COUNTIF(");
    if (!plan->keeps_history)
        add(builder, "_pgbq_op = 'DELETE'");
    else if (plan->keyed_from.era == 0)
        add(builder, "_pgbq_op NOT IN ('TRUNCATE', 'RESET')");
    else
        buf_printf(&builder->sql, "_pgbq_op = 'COPY' AND _pgbq_seq >= '%s'",
                   position_text(&plan->keyed_from).text);
    buf_printf(
        &builder->sql,
        ") > 0 AND IFNULL(MAX(LENGTH(_pgbq_key)), 0) < %d,\n"
        "    ERROR('_pgbq_key is masked for you, and this view needs it to match rows'), TRUE)\n"
        "    FROM %s)",
        DERIVED_KEY_LEN, builder->table);
}

/* The log's rows, each with the span between TRUNCATEs and RESETs that it is in, and its end. */
static void add_rows(struct builder *builder)
{
    const char *marks =
        builder->plan->options->keep_truncate ? "('RESET')" : "('TRUNCATE', 'RESET')";
    if (builder->shape == SHAPE_CURRENT)
        buf_printf(&builder->sql,
                   "SELECT *, 0 AS _pgbq_span, CAST(NULL AS TIMESTAMP) AS _pgbq_span_end FROM %s\n"
                   "WHERE _pgbq_seq > (SELECT IFNULL(MAX(_pgbq_seq), '') FROM %s"
                   " WHERE _pgbq_op IN %s) AND",
                   builder->rows, builder->table, marks);
    else
        buf_printf(&builder->sql,
                   "SELECT _pgbq_t.*, RANGE_BUCKET(_pgbq_seq, _pgbq_marks) AS _pgbq_span,\n"
                   "  _pgbq_times[SAFE_OFFSET(RANGE_BUCKET(_pgbq_seq, _pgbq_marks))]"
                   " AS _pgbq_span_end\n"
                   "FROM %s AS _pgbq_t CROSS JOIN (\n"
                   "  SELECT ARRAY_AGG(_pgbq_seq ORDER BY _pgbq_seq) AS _pgbq_marks,\n"
                   "    ARRAY_AGG(_pgbq_committed_at ORDER BY _pgbq_seq) AS _pgbq_times\n"
                   "  FROM %s WHERE _pgbq_op IN %s)\nWHERE",
                   builder->rows, builder->table, marks);
    add(builder, " _pgbq_op NOT IN ('TRUNCATE', 'RESET')");
    if (builder->shape != SHAPE_CURRENT && builder->plan->keyed_from.era != 0)
        buf_printf(&builder->sql, " AND _pgbq_seq >= '%s'",
                   position_text(&builder->plan->keyed_from).text);
    if (builder->plan->derived_key)
        add_mask_guard(builder);
}

static void add_is_unchanged(struct builder *builder, const struct plan_column *column)
{
    bq_add_string(&builder->sql, column->physical);
    add(builder, " IN UNNEST(_pgbq_unchanged)");
}

static void add_carry(struct builder *builder, const struct plan_column *column)
{
    char *rescued = bq_rescued(column->physical);
    add(builder, ",\n  LAST_VALUE(IF(_pgbq_op = 'DELETE'");
    if (column->toastable) {
        add(builder, " OR ");
        add_is_unchanged(builder, column);
        add(builder, column->conversion.repeated ? " AND ARRAY_LENGTH(" : " AND ");
        add_column(builder, column);
        buf_printf(&builder->sql, "%s AND %s IS NULL",
                   column->conversion.repeated ? ") = 0" : " IS NULL", rescued);
    }
    add(builder, ", NULL, STRUCT(");
    add_column(builder, column);
    buf_printf(&builder->sql, " AS v, %s AS r)) IGNORE NULLS) OVER _pgbq_w AS _pgbq_%c%zu", rescued,
               builder->shape == SHAPE_HISTORY ? 'k' : 'c', index_of(builder, column));
    free(rescued);
}

static void close_by_key(struct builder *builder)
{
    add_from(builder);
    add(builder, "\nWINDOW _pgbq_w AS (PARTITION BY ");
    /* A deleted row's last values outlive any RESET. */
    add(builder, builder->shape == SHAPE_SOFT ? "" : "_pgbq_span, ");
    add_key(builder);
    add(builder, " ORDER BY _pgbq_seq)");
}

/* An unchanged value that was looked up is as of later. So the history takes it from the delete of
 * the old key, with which a key change begins... */
static void add_move(struct builder *builder, const struct plan_column *column)
{
    size_t i = index_of(builder, column);
    bool array = column->conversion.repeated;
    add(builder, ",\n  IF(");
    add_is_unchanged(builder, column);
    buf_printf(&builder->sql,
               " AND %s(LAG(_pgbq_k%zu) OVER _pgbq_w).v%s, LAG(_pgbq_k%zu) OVER _pgbq_w,"
               " _pgbq_k%zu) AS _pgbq_m%zu",
               array ? "ARRAY_LENGTH(" : "", i, array ? ") > 0" : " IS NOT NULL", i, i, i);
}

/* The two halves of a change differ only in the last section of their position. */
static void close_by_change(struct builder *builder)
{
    add_from(builder);
    add(builder, "\nWINDOW _pgbq_w AS (PARTITION BY IF(_pgbq_op = 'COPY', _pgbq_seq,"
                 " SUBSTR(_pgbq_seq, 1, 38)) ORDER BY _pgbq_seq)");
}

/* ...and carries it forward anew. */
static void add_correction(struct builder *builder, const struct plan_column *column)
{
    add(builder, ",\n  LAST_VALUE(IF(");
    add_is_unchanged(builder, column);
    buf_printf(&builder->sql,
               " AND _pgbq_before != 'DELETE', NULL, _pgbq_m%zu) IGNORE NULLS) OVER _pgbq_w"
               " AS _pgbq_c%zu",
               index_of(builder, column), index_of(builder, column));
}

static void add_keyed_versions(struct builder *builder)
{
    add(builder, "SELECT *, LEAD(_pgbq_committed_at) OVER _pgbq_w AS _pgbq_ended_at");
    if (builder->shape == SHAPE_SOFT)
        add(builder, ",\n  COUNTIF(_pgbq_op != 'DELETE') OVER _pgbq_w AS _pgbq_known");
    if (builder->shape == SHAPE_HISTORY)
        add(builder, ",\n  LAG(_pgbq_op) OVER _pgbq_w AS _pgbq_before");
    close_by_key(builder);
    end_stage(builder);
    add_pass(builder, &(struct pass){is_carried, "", add_carry, close_by_key, NULL});
    if (builder->shape != SHAPE_HISTORY)
        return;
    add_pass(builder, &(struct pass){is_carried, "", add_move, close_by_change, "_pgbq_k"});
    add_pass(builder, &(struct pass){is_carried, "", add_correction, close_by_key, "_pgbq_m"});
}

/* Adds to each row when the change that ended it committed, as _pgbq_ended_at. */
static void add_versions(struct builder *builder)
{
    if (builder->plan->identity == IDENTITY_KEY) {
        add_keyed_versions(builder);
        return;
    }
    if (builder->plan->identity == IDENTITY_NONE) {
        add(builder, "SELECT *, CAST(NULL AS TIMESTAMP) AS _pgbq_ended_at");
        add_from(builder);
    } else {
        /* Of equal rows, the nth delete ends the nth that was added. */
        add(builder, "SELECT *, MAX(IF(_pgbq_op = 'DELETE', _pgbq_committed_at, NULL))\n"
                     "  OVER (PARTITION BY _pgbq_span, _pgbq_key, _pgbq_nth) AS _pgbq_ended_at\n"
                     "FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY _pgbq_span, _pgbq_key,"
                     " _pgbq_op = 'DELETE'\n  ORDER BY _pgbq_seq) AS _pgbq_nth");
        add_from(builder);
        add(builder, ")");
    }
    end_stage(builder);
}

/* The name of each column in the view, or NULL. In a log's own view, the oldest keeps a name. */
static struct strings shown_names(const struct builder *builder)
{
    size_t count = builder->plan->columns.count;
    struct strings names = {MEM_ARRAY(char *, count), count};
    struct names taken = {0};
    for (int last_pass = 0; last_pass <= 1; last_pass++) {
        for (size_t i = 0; i < count; i++) {
            const struct plan_column *column = &builder->plan->columns.items[i];
            bool yields = builder->shape != SHAPE_TABLE && column->retired;
            if (is_shown(builder, column) && yields == last_pass)
                names.items[i] = names_claim(&taken, "", column->name);
        }
    }
    names_free(&taken);
    return names;
}

static void add_rescued_member(struct builder *builder, const struct plan_column *column)
{
    size_t i = index_of(builder, column);
    char *value =
        is_carried(builder, column) ? str_printf("_pgbq_c%zu.r", i) : bq_rescued(column->physical);
    bq_add_member(&builder->sql, builder->names.items[i], value);
    free(value);
}

static void close_rescued_members(struct builder *builder)
{
    buf_printf(&builder->sql, BQ_MEMBERS_END ", '') AS _pgbq_r%d", builder->rescued_stages++);
    add_from(builder);
}

/* The keys of _pgbq_rescued are physical names, which a rename leaves behind. */
static void add_rescued_members(struct builder *builder)
{
    bool as_stored = true;
    VEC_EACH(column, builder->plan->columns)
        as_stored &= !is_carried(builder, column) &&
                     str_equal(builder->names.items[index_of(builder, column)], column->physical);
    if (builder->has_rescued && !as_stored)
        add_pass(builder, &(struct pass){is_shown, ", NULLIF(" BQ_MEMBERS_BEGIN, add_rescued_member,
                                         close_rescued_members, NULL});
}

static void add_rescued(struct builder *builder)
{
    if (builder->rescued_stages > 0) {
        add(builder, BQ_OBJECT_BEGIN);
        for (int i = 0; i < builder->rescued_stages; i++)
            buf_printf(&builder->sql, ", _pgbq_r%d", i);
        add(builder, BQ_OBJECT_END " AS ");
    }
    add(builder, COLUMN_RESCUED);
}

static void add_datastream_metadata(struct builder *builder)
{
    const struct plan *plan = builder->plan;
    add(builder, ",\n  STRUCT(REGEXP_REPLACE(TO_HEX(MD5(TO_JSON_STRING(STRUCT(");
    if (plan->storage == STORAGE_LOG) {
        bq_add_string(&builder->sql, plan->name);
        add(builder, ", _pgbq_seq");
    } else {
        add_key(builder);
        add(builder, ", _pgbq_committed_at");
    }
    add(builder, ")))), r'^(.{8})(.{4})(.{4})(.{4})', r'\\1-\\2-\\3-\\4-') AS uuid,\n"
                 "    UNIX_MILLIS(_pgbq_committed_at) AS source_timestamp");
    if (plan->mode == MODE_APPEND && builder->shape == SHAPE_TABLE) {
        /* The halves of an update that was split in two have indexes 1 and 2 modulo 4. */
        add(builder, ",\n    _pgbq_seq AS change_sequence_number,\n"
                     "    CASE WHEN _pgbq_op = 'COPY' THEN 'INSERT'\n"
                     "      WHEN _pgbq_op = 'UPDATE' THEN 'UPDATE-INSERT'\n"
                     "      WHEN _pgbq_op = 'DELETE' AND REGEXP_CONTAINS(_pgbq_seq, '[159D]$')"
                     " THEN 'UPDATE-DELETE'\n"
                     "      WHEN _pgbq_op = 'INSERT' AND REGEXP_CONTAINS(_pgbq_seq, '[26AE]$')"
                     " THEN 'UPDATE-INSERT'\n"
                     "      ELSE _pgbq_op END AS change_type,\n"
                     "    [_pgbq_seq] AS sort_keys");
    } else if (plan->identity != IDENTITY_KEY) {
        add(builder, ", FALSE AS is_deleted");
    }
    add(builder, ") AS " COLUMN_DATASTREAM);
}

static void add_results(struct builder *builder)
{
    const struct plan *plan = builder->plan;
    add(builder, "SELECT");
    VEC_EACH(column, plan->columns) {
        const char *name = builder->names.items[index_of(builder, column)];
        if (name == NULL)
            continue;
        add(builder, "\n  ");
        if (is_carried(builder, column))
            buf_printf(&builder->sql, "_pgbq_c%zu.v", index_of(builder, column));
        else
            add_column(builder, column);
        add(builder, " AS ");
        bq_add_name(&builder->sql, name);
        add(builder, ",");
    }
    add(builder, "\n  ");
    if (plan->derived_key)
        add(builder, "_pgbq_key, ");
    if (plan->mode == MODE_APPEND && builder->shape == SHAPE_TABLE)
        add(builder, "_pgbq_op, _pgbq_seq, _pgbq_xid, _pgbq_unchanged, ");
    else if (builder->shape == SHAPE_HISTORY)
        add(builder, "_pgbq_op, _pgbq_seq, _pgbq_committed_at AS _pgbq_valid_from,\n"
                     "  IFNULL(_pgbq_ended_at, _pgbq_span_end) AS _pgbq_valid_to, ");
    else if (builder->shape == SHAPE_SOFT)
        add(builder, "IF(_pgbq_op = 'DELETE', _pgbq_committed_at,"
                     " IFNULL(_pgbq_ended_at, _pgbq_span_end)) AS _pgbq_deleted_at,\n  ");
    add(builder, "_pgbq_committed_at, _pgbq_synced_at,\n  ");
    add_rescued(builder);
    if (plan->datastream)
        add_datastream_metadata(builder);
}

static const char *condition_of(const struct builder *builder)
{
    if (builder->shape == SHAPE_HISTORY)
        return "_pgbq_op != 'DELETE'";
    if (builder->shape == SHAPE_CURRENT)
        return "_pgbq_op != 'DELETE' AND _pgbq_ended_at IS NULL";
    if (builder->plan->identity == IDENTITY_KEY)
        return "_pgbq_ended_at IS NULL AND _pgbq_known > 0";
    return "_pgbq_op != 'DELETE' AND (_pgbq_ended_at IS NOT NULL OR _pgbq_span_end IS NULL)";
}

static void add_view(struct views *views, struct builder *builder, const char *name,
                     enum shape shape)
{
    builder->shape = shape;
    builder->stage_count = builder->rescued_stages = 0;
    builder->names = shown_names(builder);
    if (shape != SHAPE_TABLE) {
        add_rows(builder);
        end_stage(builder);
        add_versions(builder);
    }
    add_rescued_members(builder);
    add_results(builder);
    add_from(builder);
    if (shape != SHAPE_TABLE)
        buf_printf(&builder->sql, "\nWHERE %s", condition_of(builder));
    make_room(builder);
    buf_add_str(&builder->stages, buf_str(&builder->sql));
    *VEC_ADD(*views) = (struct view){str_dup(name), buf_take(&builder->stages), false};
    buf_free(&builder->sql);
    strings_free(&builder->names);
}

static bool is_veiled(const struct plan_column *column)
{
    return column->veiled && column->physical;
}

/* The table's rows, where a DELETE that has only a hash gets its key from an earlier row. */
static char *unveiled_rows(const struct plan *plan, const char *table)
{
    struct buf keys = {0}, replacements = {0};
    VEC_EACH(column, plan->columns) {
        if (!is_veiled(column))
            continue;
        struct buf name = {0};
        size_t i = (size_t)(column - plan->columns.items);
        bq_add_name(&name, column->physical);
        buf_printf(&keys, ", ANY_VALUE(_pgbq_t.%s) AS _pgbq_v%zu", buf_str(&name), i);
        buf_printf(
            &replacements,
            "%sIF(_pgbq_op = 'DELETE' AND _pgbq_first IS NOT NULL, _pgbq_v%zu, _pgbq_t.%s) AS %s",
            replacements.len ? ",\n    " : "", i, buf_str(&name), buf_str(&name));
        buf_free(&name);
    }
    char *rows =
        keys.len == 0
            ? str_dup(table)
            : str_printf(
                  "(\n  SELECT _pgbq_t.* REPLACE (%s)\n"
                  "  FROM %s AS _pgbq_t LEFT JOIN (\n"
                  "    SELECT _pgbq_key AS _pgbq_hash, MIN(_pgbq_seq) AS _pgbq_first%s\n"
                  "    FROM %s AS _pgbq_t WHERE _pgbq_op != 'DELETE' GROUP BY _pgbq_hash\n"
                  "  ) AS _pgbq_keys ON _pgbq_hash = _pgbq_key\n"
                  "  WHERE _pgbq_op != 'DELETE' OR _pgbq_key IS NULL OR _pgbq_first < _pgbq_seq)",
                  buf_str(&replacements), table, buf_str(&keys), table);
    buf_free(&keys);
    buf_free(&replacements);
    return rows;
}

struct views views_for(const struct plan *plan, uint32_t generation, bool has_rescued)
{
    struct views views = {0};
    struct buf table = {0};
    char *physical = plan_physical_name(plan, generation);
    bq_add_table(&table, plan->settings->project, plan->dataset, physical);
    char *rows = unveiled_rows(plan, buf_str(&table));
    struct builder builder = {
        .plan = plan, .table = buf_str(&table), .rows = rows, .has_rescued = has_rescued};
    enum shape current = plan->soft_deletes ? SHAPE_SOFT : SHAPE_CURRENT;
    if (plan->mode == MODE_APPEND) {
        add_view(&views, &builder, plan->name, SHAPE_TABLE);
        add_view(&views, &builder, plan->current_name, current);
        add_view(&views, &builder, plan->history_name, SHAPE_HISTORY);
    } else {
        bool needs_netting = plan->keeps_history || plan->identity == IDENTITY_ROW;
        add_view(&views, &builder, plan->name, needs_netting ? current : SHAPE_TABLE);
    }
    VEC_EACH(part, builder.parts)
        *VEC_ADD(views) = *part;
    free(builder.parts.items);
    free(rows);
    free(physical);
    buf_free(&table);
    return views;
}

void views_free(struct views *views)
{
    VEC_EACH(view, *views) {
        free(view->name);
        free(view->sql);
    }
    free(views->items);
    *views = (struct views){0};
}
