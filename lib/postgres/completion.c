#include "postgres/completion.h"

#include "postgres/quote.h"

/* What a batch needs of each column. */
struct use {
    bool evaluated; /* an expression may read it */
    bool matched;   /* rows are found by it */
    bool missing;   /* some change lacks it */
    bool stored;    /* an unsteady generated column, or its input: it is read from the row too */
};

struct completion {
    const struct plan *plan;
    const struct change *const *changes;
    size_t count;
    struct use *uses;
    bool reads_table, runs_user_sql;
};

static const struct source_column *source_of(const struct plan *plan, size_t index)
{
    return source_column_named(plan->source, plan->columns.items[index].source);
}

static bool is_evaluated(const struct plan *plan, const struct plan_column *input)
{
    bool read = select_may_read(plan->options->where, input->source) ||
                (plan->options->where && select_may_read(plan->options->where, plan->table));
    VEC_EACH(column, plan->columns) {
        if (!column->computed || column->retired || column == input)
            continue;
        const char *expression = source_column_named(plan->source, column->source)->expression;
        read |= (column->physical || plan->options->where) &&
                select_may_read(expression, input->source);
    }
    return read;
}

static bool is_wanted(const struct plan *plan, const struct plan_column *column)
{
    return column->computed && !column->retired && (column->physical || plan->options->where);
}

static bool is_input(const struct plan *plan, size_t input, size_t computed)
{
    const struct plan_column *column = &plan->columns.items[input];
    return !column->computed && !column->retired &&
           select_may_read(source_of(plan, computed)->expression, column->source);
}

static void use_stored(struct completion *completion, size_t computed)
{
    const struct plan *plan = completion->plan;
    for (size_t i = 0; i < plan->columns.count; i++)
        if ((i == computed || is_input(plan, i, computed)) && !source_of(plan, i)->readable)
            return;
    for (size_t i = 0; i < plan->columns.count; i++)
        completion->uses[i].stored |= i == computed || is_input(plan, i, computed);
    completion->reads_table = true;
}

static void find_uses(struct completion *completion)
{
    const struct plan *plan = completion->plan;
    for (size_t i = 0; i < plan->columns.count; i++) {
        const struct plan_column *column = &plan->columns.items[i];
        struct use *use = &completion->uses[i];
        if (is_wanted(plan, column) && source_of(plan, i)->unsteady) {
            completion->runs_user_sql = true;
            use_stored(completion, i);
        }
        if (column->retired || column->computed)
            continue;
        use->evaluated = is_evaluated(plan, column);
        for (size_t n = 0; n < completion->count && (use->evaluated || column->physical); n++)
            use->missing |= completion->changes[n]->cells[i].unchanged;
        completion->reads_table |= use->missing;
    }
    const struct key *key = plan_key(plan, completion->changes[0]->part);
    completion->reads_table &= key->count > 0;
    for (size_t i = 0; i < plan->columns.count; i++) {
        completion->uses[i].matched = completion->reads_table && key_contains(key, i);
        completion->uses[i].missing &= completion->reads_table;
        completion->uses[i].stored &= completion->reads_table;
    }
}

/* The changes' own values: column i is v.c<i>, and v.u<i> says that it is unchanged. */
static void add_values(struct buf *sql, const struct completion *completion)
{
    size_t columns = completion->plan->columns.count;
    buf_add_str(sql, "(VALUES ");
    for (size_t n = 0; n < completion->count; n++) {
        buf_printf(sql, n == 0 ? "(%zu, %u" : ", (%zu, %u", n, completion->changes[n]->part);
        for (size_t i = 0; i < columns; i++) {
            const struct use *use = &completion->uses[i];
            const struct cell *cell = &completion->changes[n]->cells[i];
            if (use->missing)
                buf_add_str(sql, cell->unchanged ? ", true" : ", false");
            if (!use->evaluated && !use->matched)
                continue;
            buf_add_str(sql, cell->data ? ", " : ", NULL");
            if (cell->data)
                sql_add_raw_literal(sql, cell_span(cell));
            buf_printf(sql, "::%s", source_of(completion->plan, i)->base.cast);
        }
        buf_add_char(sql, ')');
    }
    buf_add_str(sql, ") AS v(n, part");
    for (size_t i = 0; i < columns; i++) {
        if (completion->uses[i].missing)
            buf_printf(sql, ", u%zu", i);
        if (completion->uses[i].evaluated || completion->uses[i].matched)
            buf_printf(sql, ", c%zu", i);
    }
    buf_add_char(sql, ')');
}

static const struct source_part *part_to_read(const struct completion *completion)
{
    const struct plan *plan = completion->plan;
    const struct source_part *part =
        plan->key_per_part ? source_part_find(plan->source, completion->changes[0]->part) : NULL;
    return part ? part : plan->source->parts.items;
}

static void add_join(struct buf *sql, const struct completion *completion)
{
    const struct plan *plan = completion->plan;
    const struct source_part *part = part_to_read(completion);
    /* A row that has left the filters since counts as gone: its later values must not leave. */
    const char *before = " LEFT JOIN (SELECT ";
    for (size_t i = 0; i < plan->columns.count; i++) {
        const struct use *use = &completion->uses[i];
        if (use->matched || use->missing || use->stored) {
            buf_add_str(sql, before);
            before = ", ";
            sql_add_name(sql, plan->columns.items[i].source);
        }
    }
    select_add_from(sql, plan, part);
    buf_add_str(sql, " WHERE true");
    select_add_filters(sql, plan, part);
    buf_add_str(sql, ") AS t ON true");
    for (size_t i = 0; i < plan->columns.count; i++) {
        if (!completion->uses[i].matched)
            continue;
        const struct source_column *column = source_of(plan, i);
        bool own_operator = column->base.from_extension && !column->base.is_array;
        buf_add_str(sql, " AND t.");
        sql_add_name(sql, column->name);
        /* No operator takes a domain over an enum as it is. */
        if (column->type_oid != column->base.oid)
            buf_printf(sql, "::%s", column->base.cast);
        buf_add_str(sql, " OPERATOR(");
        sql_add_name(sql, own_operator ? column->base.schema : "pg_catalog");
        buf_printf(sql, ".=) v.c%zu", i);
    }
}

static void add_is_found(struct buf *sql, const struct completion *completion)
{
    const struct plan *plan = completion->plan;
    buf_add_str(sql, "t.");
    sql_add_name(sql,
                 plan->columns.items[*plan_key(plan, completion->changes[0]->part)->items].source);
    buf_add_str(sql, " IS DISTINCT FROM NULL");
}

/* The stored value, while the row still has the change's inputs; else the expression's. */
static void add_computed(struct buf *sql, const struct completion *completion, size_t computed)
{
    const struct plan *plan = completion->plan;
    const struct source_column *column = source_of(plan, computed);
    if (!completion->uses[computed].stored) {
        buf_printf(sql, "(%s)::%s", column->expression, column->type_text);
        return;
    }
    buf_add_str(sql, "CASE WHEN ");
    add_is_found(sql, completion);
    for (size_t i = 0; i < plan->columns.count; i++) {
        for (int side = 0; side < 2 && is_input(plan, i, computed); side++) {
            buf_add_str(sql, side ? " = quote_nullable(inputs." : " AND quote_nullable(t.");
            sql_add_name(sql, plan->columns.items[i].source);
            buf_add_str(sql, side ? ") COLLATE \"C\"" : ")");
        }
    }
    buf_add_str(sql, " THEN t.");
    sql_add_name(sql, column->name);
    buf_printf(sql, " ELSE (%s)::%s END", column->expression, column->type_text);
}

/* The row as the change left it, under the table's name, with the computed columns on top. */
static void add_row(struct buf *sql, const struct completion *completion)
{
    const struct plan *plan = completion->plan;
    buf_add_str(sql, ", LATERAL (SELECT *");
    for (size_t i = 0; i < plan->columns.count; i++) {
        const struct plan_column *column = &plan->columns.items[i];
        if (!is_wanted(plan, column))
            continue;
        buf_add_str(sql, ", ");
        add_computed(sql, completion, i);
        buf_add_str(sql, " AS ");
        sql_add_name(sql, column->source);
    }
    buf_add_str(sql, " FROM (SELECT v.part::oid AS tableoid");
    for (size_t i = 0; i < plan->columns.count; i++) {
        if (!completion->uses[i].evaluated)
            continue;
        const struct source_column *column = source_of(plan, i);
        buf_add_str(sql, ", (");
        if (completion->uses[i].missing) {
            buf_printf(sql, "CASE WHEN v.u%zu THEN t.", i);
            sql_add_name(sql, column->name);
            buf_printf(sql, " ELSE v.c%zu END)", i);
        } else {
            buf_printf(sql, "v.c%zu)", i);
        }
        buf_printf(sql, "%s%s AS ", column->collation ? " COLLATE " : "",
                   column->collation ? column->collation : "");
        sql_add_name(sql, column->name);
    }
    buf_add_str(sql, ") AS inputs) AS r");
}

struct completion_query completion_query_for(const struct plan *plan,
                                             const struct change *const *changes, size_t count)
{
    struct completion completion = {.plan = plan,
                                    .changes = changes,
                                    .count = count,
                                    .uses = MEM_ARRAY(struct use, plan->columns.count)};
    find_uses(&completion);
    struct completion_query query = {
        .reads = completion.reads_table ? part_to_read(&completion) : NULL,
        .runs_user_sql = completion.runs_user_sql || plan->options->where};
    struct buf *sql = &query.sql;

    buf_add_str(sql, "COPY (SELECT v.n, ");
    if (completion.reads_table)
        add_is_found(sql, &completion);
    buf_add_str(sql, completion.reads_table ? ", " : "true, ");
    if (plan->options->where) {
        buf_add_str(sql, "(SELECT ");
        select_add_query(sql, plan->options->where);
        buf_add_str(sql, " IS TRUE FROM (SELECT r.*) AS ");
        sql_add_name(sql, plan->table);
        buf_add_char(sql, ')');
    } else {
        buf_add_str(sql, "true");
    }
    for (size_t i = 0; i < plan->columns.count; i++) {
        const struct plan_column *column = &plan->columns.items[i];
        if (!column_is_delivered(column) || !(column->computed || completion.uses[i].missing))
            continue;
        *VEC_ADD(query.places) = (uint32_t)i;
        if (column->computed)
            buf_add_str(sql, ", r.");
        else
            buf_printf(sql, ", CASE WHEN v.u%zu THEN t.", i);
        sql_add_name(sql, column->source);
        buf_add_str(sql, column->computed ? "" : " END");
    }
    buf_add_str(sql, " FROM ");
    add_values(sql, &completion);
    if (completion.reads_table)
        add_join(sql, &completion);
    add_row(sql, &completion);
    buf_add_str(sql, COPY_END);
    free(completion.uses);
    return query;
}

void completion_query_free(struct completion_query *query)
{
    buf_free(&query->sql);
    free(query->places.items);
}
