#include "capture/lookup.h"

#include <utlist.h>

#include "postgres/completion.h"
#include "postgres/copy_text.h"
#include "postgres/wal.h"

/* A log leaves an unchanged value to its views, unless they would have no row to take it from. */
static bool wants_unchanged(const struct plan *plan, const struct change *change)
{
    return plan->storage == STORAGE_CDC || change->op == OP_INSERT || plan->options->where;
}

bool lookup_needed(const struct plan *plan, const struct change *change, bool whole_row)
{
    if (change->cells == NULL || !whole_row)
        return false;
    if (plan->options->where)
        return true;
    if (change->op == OP_DELETE)
        return false;
    bool fetches = wants_unchanged(plan, change);
    for (size_t i = 0; i < plan->columns.count; i++) {
        const struct plan_column *column = &plan->columns.items[i];
        if ((column->computed || (change->cells[i].unchanged && fetches)) &&
            column_is_delivered(column))
            return true;
    }
    return false;
}

struct held_change *held_change_new(const struct change *change, struct row_format *format)
{
    size_t count = change->cells ? format->plan->columns.count : 0;
    size_t bytes = sizeof(struct held_change) + count * sizeof(struct cell);
    for (size_t i = 0; i < count; i++)
        bytes += change->cells[i].len;
    struct held_change *held = mem_resize(NULL, bytes, 1);
    *held = (struct held_change){.change = *change,
                                 .format = row_format_ref(format),
                                 .bytes = bytes,
                                 .found = true,
                                 .passes = true};
    struct cell *cells = (struct cell *)(held + 1);
    char *text = (char *)(cells + count);
    held->change.cells = change->cells ? cells : NULL;
    for (size_t i = 0; i < count; i++) {
        cells[i] = change->cells[i];
        if (cells[i].data)
            cells[i].data = memcpy(text, cells[i].data, cells[i].len);
        text += cells[i].len;
    }
    return held;
}

void held_change_free(struct held_change *held)
{
    row_format_unref(held->format);
    free(held->answer);
    free(held);
}

struct asking {
    const struct plan *plan;
    VEC(struct held_change *) held;
    struct completion_query query;
    uint32_t *fields;
    struct cell *results;
    size_t limit, fetched;
    bool full;
};

static bool lacks_input(const struct plan *plan, const struct change *change,
                        const char *expression)
{
    for (size_t i = 0; i < plan->columns.count; i++)
        if (change->cells[i].unchanged &&
            select_may_read(expression, plan->columns.items[i].source))
            return true;
    return false;
}

static void apply(const struct asking *asking, struct held_change *held)
{
    const struct plan *plan = asking->plan;
    struct change *change = &held->change;
    bool there = asking->results[1].len > 0 && asking->results[1].data[0] == 't';
    held->answered = true;
    held->passes = asking->results[2].len > 0 && asking->results[2].data[0] == 't' &&
                   (there || !lacks_input(plan, change, plan->options->where));
    for (size_t n = 0; n < asking->query.places.count; n++) {
        const struct plan_column *column = &plan->columns.items[asking->query.places.items[n]];
        struct cell *cell = &change->cells[asking->query.places.items[n]];
        const struct cell *result = &asking->results[COMPLETION_HEAD + n];
        if (column->computed) {
            const char *expression = source_column_named(plan->source, column->source)->expression;
            bool known = there || !lacks_input(plan, change, expression);
            *cell = known ? *result : (struct cell){.unchanged = true};
            held->found &= known;
        } else if (cell->unchanged && wants_unchanged(plan, change)) {
            *cell = (struct cell){result->data, result->len, true};
            held->found &= there;
        }
    }
}

static int take_answer(void *context, char *row, size_t len, struct err *err)
{
    struct asking *asking = context;
    if (asking->fetched > asking->limit) {
        asking->full = true;
        return -1;
    }
    size_t index = strtoul(row, NULL, 10);
    if (index >= asking->held.count)
        return err_set(err, ERR_FAILED,
                       "the source answered for a change that was not asked about");
    struct held_change *held = asking->held.items[index];
    if (held->answered)
        return 0; /* a key that a user named may not be unique */
    held->answer = memcpy(mem_resize(NULL, len, 1), row, len);
    asking->fetched += len;
    if (copy_text_split(held->answer, len, asking->fields,
                        COMPLETION_HEAD + asking->query.places.count, asking->results, err) != 0)
        return -1;
    apply(asking, held);
    return 0;
}

/* The lock comes first: a statement that had to wait for a rewrite would find the table empty. */
static int begin(struct pg *pg, const struct asking *asking, struct err *err)
{
    const struct completion_query *query = &asking->query;
    struct buf sql = {0};
    buf_add_str(&sql, "BEGIN READ ONLY;" BRIEF_LOCK_WAITS);
    if (query->reads)
        select_add_guard(&sql, asking->plan, query->reads);
    PGresult *result = pg_command(pg, buf_str(&sql), err);
    buf_free(&sql);
    if (result == NULL)
        return -1;
    bool same = query->reads == NULL || pg_bool(result, 0, 0);
    PQclear(result);
    if (!same)
        return err_set(err, ERR_CONFLICT, "it was altered or replaced meanwhile");
    return query->runs_user_sql ? pg_run(pg, USER_SEARCH_PATH, err) : 0;
}

static int ask(struct pg *pg, struct asking *asking, struct err *err)
{
    size_t count = COMPLETION_HEAD + asking->query.places.count;
    asking->fields = MEM_ARRAY(uint32_t, count);
    asking->results = MEM_ARRAY(struct cell, count);
    for (size_t i = 0; i < count; i++)
        asking->fields[i] = (uint32_t)i;
    int rc = begin(pg, asking, err);
    if (rc == 0)
        rc = pg_copy_out(pg, buf_str(&asking->query.sql), take_answer, asking, err);
    pg_rollback(pg);
    free(asking->fields);
    free(asking->results);
    return asking->full ? 0 : rc;
}

int lookup_run(struct pg *pg, struct held_change *list, size_t limit, size_t *fetched,
               struct err *err)
{
    struct asking asking = {.plan = list->format->plan, .limit = limit};
    VEC(const struct change *) changes = {0};
    struct oids xids = {0};
    struct held_change *held;
    DL_FOREACH(list, held) {
        if (!held->asks || held->answered)
            continue;
        *VEC_ADD(asking.held) = held;
        *VEC_ADD(changes) = &held->change;
        if (xids.count == 0 || xids.items[xids.count - 1] != held->change.xid)
            *VEC_ADD(xids) = held->change.xid;
    }
    asking.query = completion_query_for(asking.plan, changes.items, changes.count);

    struct moment read_at;
    int rc = asking.query.reads ? wal_await_visible(pg, &xids, err) : 0;
    if (rc == 0)
        rc = ask(pg, &asking, err);
    if (rc == 0 && asking.query.reads)
        rc = wal_settle(pg, &read_at, err);
    *fetched += asking.fetched;
    completion_query_free(&asking.query);
    free(asking.held.items);
    free(changes.items);
    free(xids.items);
    return rc;
}
