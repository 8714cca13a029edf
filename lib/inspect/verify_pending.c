#include "inspect/verify_pending.h"

#include "base/clock.h"
#include "plan/binding.h"
#include "postgres/pgoutput.h"
#include "postgres/slot.h"
#include "postgres/slot_sql.h"
#include "postgres/wal.h"
#include "record/charset.h"

static void drop_copy(struct pending *pending)
{
    /* It would go with the connection, but perhaps not before the next copy needs its place. */
    struct err ignored;
    if (pending->copy && pending->pg.conn)
        PQclear(pg_query(&pending->pg, &ignored, "SELECT pg_drop_replication_slot($1)",
                         pending->copy, NULL));
    str_set(&pending->copy, NULL);
}

/* Bounds the WAL that only the copy holds. Asking also shows the server that pgbq is not frozen. */
static bool keep_copy(void *context)
{
    struct pending *pending = context;
    const struct settings *settings = pending->pg.settings;
    PGresult *behind = pg_query(&pending->pg, &pending->failure,
                                "SELECT max(confirmed_flush_lsn) - min(confirmed_flush_lsn)"
                                " FROM pg_replication_slots WHERE slot_name IN ($1, $2)",
                                pending->copy, slot_name(settings), NULL);
    if (behind && pg_int(behind, 0, 0) > settings->max_retained_wal)
        err_set(&pending->failure, ERR_FAILED, "it came to hold more than max_retained_wal");
    PQclear(behind);
    if (pending->failure.kind != ERR_NONE)
        drop_copy(pending);
    return pending->copy != NULL;
}

static void dismiss_keeper(struct pending *pending)
{
    lookout_stop(pending->keeper);
    pending->keeper = NULL;
}

int pending_open(struct pending *pending, struct preview *preview, struct err *err)
{
    const struct header *header = &preview->state.header;
    *pending = (struct pending){.pg = {.settings = preview->settings,
                                       .server = &preview->server,
                                       .cancel = preview->cancel,
                                       .purpose = PG_DECODER},
                                .from = header->stored.lsn,
                                .delivered_at = preview->state.written_at};
    struct slot slot;
    if (header->slot == NULL || header->gap)
        return 0;
    if (slot_read(&preview->pg, &slot, err) != 0)
        return -1;
    if (!slot.exists || !slot.usable || slot.lost)
        return 0;
    pending->flowing = slot.holder != 0;
    if (slot_sql_limit_session(&pending->pg, &pending->failure) != 0)
        return 0;
    PGresult *copy = pg_query(&pending->pg, &pending->failure,
                              "SELECT lsn, slot_name FROM pg_copy_logical_replication_slot($1,"
                              " ('pgbq_verify_' || pg_backend_pid())::name, true)",
                              header->slot, NULL);
    if (copy == NULL)
        return 0;
    pending->copy = str_dup(pg_text(copy, 0, 1));
    if (pg_lsn(copy, 0, 0) > pending->from) {
        pending->from = pg_lsn(copy, 0, 0);
        pending->delivered_at = clock_wall();
    }
    PQclear(copy);
    pending->keeper = lookout_start(preview->settings, keep_copy, pending);
    return 0;
}

void pending_close(struct pending *pending)
{
    dismiss_keeper(pending);
    drop_copy(pending);
    pg_close(&pending->pg);
}

int pending_await_daemon(struct pending *pending, struct preview *preview, int64_t patience,
                         struct err *err)
{
    if (!pending->flowing || patience <= 0)
        return 0;
    int64_t deadline = clock_steady() + patience;
    struct slot slot;
    if (slot_read(&preview->pg, &slot, err) != 0)
        return -1;
    uint64_t goal = slot.wal_flushed;
    while (slot.holder != 0 && slot.confirmed < goal && clock_steady() < deadline)
        if (cancel_sleep(preview->cancel, 20 * MILLISECOND, err) != 0 ||
            slot_read(&preview->pg, &slot, err) != 0)
            return -1;
    return 0;
}

/* A table or partition that has suspects. */
struct watched {
    struct comparison *comparison;
    struct relation *relation;
    struct binding binding;
    struct cell *old, *new;
};

struct marking {
    uint64_t from;
    struct map watched; /* by OID */
    struct charset *charset;
    struct message message;
    uint64_t commit;
};

static void watched_free(void *value)
{
    struct watched *watched = value;
    relation_free(watched->relation);
    free(watched->binding.targets);
    free(watched->old);
    free(watched->new);
    free(watched);
}

static void take_relation(struct marking *marking)
{
    struct relation *relation = marking->message.relation;
    struct watched *watched = map_get(&marking->watched, MAP_KEY(relation->oid));
    if (watched == NULL)
        return;
    VEC_EACH(column, relation->columns) {
        struct span name = span_of(column->name);
        if (marking->charset && charset_convert(marking->charset, &name)) {
            char *converted = str_ndup(name.data, name.len);
            free(column->name);
            column->name = converted;
        }
    }
    relation_free(watched->relation);
    watched->relation = relation;
    watched->binding.valid_until = 0;
    marking->message.relation = NULL;
}

static void place_cells(const struct watched *watched, const struct tuple *tuple,
                        struct cell *cells)
{
    memset(cells, 0, watched->comparison->table->plan->columns.count * sizeof *cells);
    for (size_t i = 0; tuple->present && i < tuple->count; i++)
        if (i < watched->relation->columns.count)
            cells[watched->binding.targets[i]] = tuple->cells[i];
}

static struct fingerprint print_of(const struct watched *watched, struct cell *cells)
{
    struct change row = {.part = watched->relation->oid, .cells = cells};
    struct fingerprint print;
    row_hasher_print(watched->comparison->hasher, &row, &print);
    return print;
}

static void mark(const struct suspects *suspects, struct fingerprint print, bool removed)
{
    struct suspect *first = suspects_find(suspects, print.key);
    if (first == NULL)
        return;
    for (struct suspect *at = first, *end = suspects_next_key(suspects, first); at < end; at++) {
        at->touched = true;
        at->removed += removed;
        at->written += !removed && at->print.row == print.row;
    }
}

static void take_row(struct marking *marking, struct watched *watched)
{
    const struct message *message = &marking->message;
    struct comparison *comparison = watched->comparison;
    const struct plan *plan = comparison->table->plan;
    if (watched->relation && marking->commit >= watched->binding.valid_until)
        binding_make(&watched->binding, plan, watched->relation, marking->commit);
    if (watched->relation == NULL || watched->binding.fault != BINDING_SOUND) {
        comparison->upheaval = "changes from before its columns were altered are on their way";
        return;
    }
    place_cells(watched, &message->old, watched->old);
    place_cells(watched, &message->new, watched->new);
    for (size_t i = 0; i < plan->columns.count; i++)
        if (watched->new[i].unchanged)
            watched->new[i] = watched->old[i];

    struct fingerprint new = {.key = UINT64_MAX};
    if (message->new.present) {
        new = print_of(watched, watched->new);
        mark(&comparison->suspects, new, false);
    }
    if (message->old.present) {
        struct fingerprint old = print_of(watched, watched->old);
        if (old.key != new.key)
            mark(&comparison->suspects, old, true);
    }
}

static int take_message(void *context, uint64_t lsn, struct span bytes, struct err *err)
{
    (void)lsn;
    struct marking *marking = context;
    struct message *message = &marking->message;
    if (pgoutput_decode(bytes, message, err) != 0)
        return -1;

    struct watched *watched;
    if (message->kind == MESSAGE_BEGIN) {
        marking->commit = message->commit_lsn;
    } else if (message->kind == MESSAGE_RELATION) {
        take_relation(marking);
    } else if (marking->commit < marking->from) {
        return 0;
    } else if (message->kind == MESSAGE_ROW) {
        if ((watched = map_get(&marking->watched, MAP_KEY(message->oid))) != NULL)
            take_row(marking, watched);
    } else if (message->kind == MESSAGE_TRUNCATE) {
        VEC_EACH(oid, message->truncated)
            if ((watched = map_get(&marking->watched, MAP_KEY(*oid))) != NULL)
                watched->comparison->upheaval = "a TRUNCATE is on its way";
    }
    return 0;
}

/* In steps, since the server holds each one's whole result. */
static int read_changes(struct pending *pending, struct marking *marking, struct err *err)
{
    struct pg *pg = &pending->pg;
    struct moment now;
    int rc = wal_settle(pg, &now, err);
    for (uint64_t at = pending->from; rc == 0 && at < now.lsn;) {
        at += (uint64_t)pg->settings->catch_up_step;
        rc = slot_sql_read_named(pg, pending->copy, at < now.lsn ? at : now.lsn, take_message,
                                 marking, err);
    }
    return rc;
}

int pending_mark(struct pending *pending, struct comparison *const *comparisons, size_t count,
                 struct err *err)
{
    struct marking marking = {.from = pending->from};
    bool needed = false;
    for (size_t i = 0; i < count; i++) {
        const struct plan *plan = comparisons[i]->table->plan;
        if (comparisons[i]->suspects.count == 0 || !plan_streams(plan))
            continue;
        VEC_EACH(part, plan->parts) {
            struct watched *watched = MEM_NEW(struct watched);
            *watched = (struct watched){.comparison = comparisons[i],
                                        .old = MEM_ARRAY(struct cell, plan->columns.count),
                                        .new = MEM_ARRAY(struct cell, plan->columns.count)};
            struct watched *former = map_put(&marking.watched, MAP_KEY(part->oid), watched);
            if (former) {
                former->comparison->upheaval = "one of its partitions has moved";
                watched_free(former);
            }
            needed = true;
        }
    }
    dismiss_keeper(pending);
    int rc = 0;
    if (needed && pending->copy) {
        marking.charset = charset_open(pending->pg.server->encoding);
        rc = read_changes(pending, &marking, err);
        charset_close(marking.charset);
    } else if (needed && pending->failure.kind != ERR_NONE) {
        *err = pending->failure;
        rc = -1;
    }
    map_free(&marking.watched, watched_free);
    message_free(&marking.message);
    return rc;
}
