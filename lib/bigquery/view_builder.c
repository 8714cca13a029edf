#include "bigquery/view_builder.h"

#include <inttypes.h>

#include "base/map.h"
#include "bigquery/sql.h"

enum {
    STAGE_COLUMNS = 150, /* so that one stage fits a view, however long the names */
    STAGES_BYTES = LONGEST_VIEW - 1024,
};

void view_add(struct builder *builder, const char *text)
{
    buf_add_str(&builder->sql, text);
}

void view_add_column(struct builder *builder, const struct plan_column *column)
{
    view_add(builder, "_pgbq_t.");
    bq_add_name(&builder->sql, column->physical);
}

void view_make_room(struct builder *builder)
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

void view_end_stage(struct builder *builder)
{
    view_make_room(builder);
    buf_printf(&builder->stages, "%s _pgbq_%d AS (\n%s\n)\n", builder->stages.len ? "," : "WITH",
               ++builder->stage_count, buf_str(&builder->sql));
    builder->sql.len = 0;
}

void view_add_from(struct builder *builder)
{
    if (builder->stage_count == 0)
        buf_printf(&builder->sql, "\nFROM %s AS _pgbq_t", builder->rows);
    else
        buf_printf(&builder->sql, "\nFROM _pgbq_%d AS _pgbq_t", builder->stage_count);
}

static void add_stage(struct builder *builder, const struct pass *pass, const size_t *chosen,
                      size_t count)
{
    view_add(builder, "SELECT *");
    for (size_t i = 0; pass->spends && i < count; i++)
        buf_printf(&builder->sql, "%s%s%zu%s", i == 0 ? " EXCEPT (" : "", pass->spends, chosen[i],
                   i + 1 < count ? ", " : ")");
    view_add(builder, pass->opening);
    for (size_t i = 0; i < count; i++)
        pass->add(builder, &builder->plan->columns.items[chosen[i]]);
    pass->close(builder);
    view_end_stage(builder);
}

void view_add_pass(struct builder *builder, const struct pass *pass)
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

size_t view_index_of(const struct builder *builder, const struct plan_column *column)
{
    return (size_t)(column - builder->plan->columns.items);
}

bool view_shows(const struct builder *builder, const struct plan_column *column)
{
    bool shows_past = builder->shape == SHAPE_TABLE || builder->shape == SHAPE_HISTORY;
    return shows_past ? column_is_stored(builder->plan, column) : column_is_delivered(column);
}

bool view_carries(const struct builder *builder, const struct plan_column *column)
{
    const struct plan *plan = builder->plan;
    return builder->shape != SHAPE_TABLE && view_shows(builder, column) &&
           plan->identity == IDENTITY_KEY && plan_streams(plan) &&
           !key_contains(&plan->key, view_index_of(builder, column)) &&
           (column->toastable || builder->shape == SHAPE_SOFT);
}
