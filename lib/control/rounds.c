/* rounds.c: settles the position from which a group of copies reads.
 *
 * Without a snapshot: wait out the transactions that are writing to the tables, since their
 * earlier rows may predate the publication; note the position; wait them out again, since a commit
 * can be in the WAL before it is visible. Meanwhile a table that is not yet born holds the ledger,
 * in case the stream passes the position before the loop hears of it. */
#include <utlist.h>

#include "base/clock.h"
#include "capture/snapshot.h"
#include "control/copy.h"
#include "postgres/publication.h"
#include "postgres/quote.h"

/* Tables that become ready at about the same time share a round. */
#define GATHER_FOR (20 * MILLISECOND)
/* After this, the tables that no long transaction is writing to go ahead without the rest. */
#define PATIENCE SECOND

enum {
    MOST_SNAPSHOTS = 4
};

struct member {
    struct copy *copy;
    struct plan *plan;
    char *cursor;
    enum increment_reach reach;
    struct increment *increment;
    bool busy, waited_on;
    bool outgrown; /* by the round's position, its table had more than its plan says */
    struct err *failure;
};

struct round_task {
    struct task task;
    struct round *round;
    VEC(struct member) members;
    struct moment at;
    struct map sizes;
};

static void list_leaves(const struct round_task *task, struct buf *array)
{
    array->len = 0;
    VEC_EACH(member, task->members)
        VEC_EACH(part, member->plan->source->parts)
            if (!member->busy && part_is_leaf(part))
                array_add_oid(array, part->oid);
}

/* Leaves out the members that keep it waiting; all of them only to make room for others. */
static int await_writers(struct round_task *task, struct pg *pg, struct err *err)
{
    struct buf leaves = {0};
    struct writers writers = {0};
    list_leaves(task, &leaves);
    int rc = wal_note_writers(pg, array_text(&leaves), &writers, err);
    while (rc == 0) {
        rc = wal_await_writers(pg, &writers, PATIENCE, err);
        size_t idle = 0;
        VEC_EACH(member, task->members) {
            member->waited_on = false;
            VEC_EACH(oid, writers.busy)
                member->waited_on |= source_part_find(member->plan->source, *oid) != NULL;
            idle += !member->busy && !member->waited_on;
        }
        if (idle > 0 || writers.busy.count == 0 || task->round->copier->crowded)
            break;
    }
    VEC_EACH(member, task->members)
        member->busy |= member->waited_on;
    writers_free(&writers);
    buf_free(&leaves);
    return rc;
}

static int remind_streams(struct round_task *task, struct pg *pg, struct err *err)
{
    if (publication_fault_fixed_in(pg->server->version))
        VEC_EACH(member, task->members)
            if (!member->busy && member->plan->source->parts.items->owned)
                return publication_remind_streams(pg, member->plan->source, err);
    return 0;
}

static int prepare_loose(struct round_task *task, struct pg *pg, struct err *err)
{
    struct moment before;
    if (wal_now(pg, &before, err) != 0 || await_writers(task, pg, err) != 0 ||
        remind_streams(task, pg, err) != 0 || wal_settle(pg, &task->at, err) != 0)
        return -1;
    task->at.time = before.time;
    return await_writers(task, pg, err);
}

static int prepare_snapshot(struct round_task *task, struct pg *pg, struct err *err)
{
    if (task->round->kind == ROUND_ALIGNED && publication_fault_fixed_in(pg->server->version) &&
        (await_writers(task, pg, err) != 0 || remind_streams(task, pg, err) != 0))
        return -1;
    VEC_EACH(member, task->members) {
        if (!plan_is_scheduled(member->plan))
            continue;
        member->increment = increment_begin(pg, member->plan, member->cursor, member->reach, err);
        if (member->increment == NULL) {
            member->failure = MEM_NEW(struct err);
            *member->failure = *err;
        }
    }
    /* A reader, since a concurrent index build waits for any old snapshot. */
    struct round *round = task->round;
    round->holder = (struct pg){pg->settings, pg->server, pg->cancel, PG_READER, 0, NULL};
    round->snapshot = snapshot_export(&round->holder, round->kind == ROUND_ALIGNED, &task->at, err);
    int rc = round->snapshot ? 0 : -1;
    VEC_EACH(member, task->members)
        if (rc == 0 && member->increment)
            rc = increment_bind(member->increment, &round->holder, err);
    return rc;
}

/* Only a guide: the last chunk of each leaf reads to its end. Asking for more would take locks. */
static int read_sizes(struct round_task *task, struct pg *pg, struct err *err)
{
    struct buf leaves = {0};
    list_leaves(task, &leaves);
    PGresult *result =
        pg_query(pg, err, "SELECT oid, relpages FROM pg_class WHERE oid = ANY ($1::oid[])",
                 array_text(&leaves), NULL);
    for (int row = 0; row < PQntuples(result); row++) {
        uint32_t oid = (uint32_t)pg_int(result, row, 0), *pages = MEM_NEW(uint32_t);
        *pages = (uint32_t)pg_int(result, row, 1);
        free(map_put(&task->sizes, MAP_KEY(oid), pages));
    }
    int rc = result ? 0 : -1;
    PQclear(result);
    buf_free(&leaves);
    return rc;
}

/* A new column or partition costs no copy, as the stream brings its values. But a copy stands for
 * all that came before its position, so its plan must know of them. */
static int find_outgrown(struct round_task *task, struct pg *pg, struct err *err)
{
    struct buf parts = {0}, widths = {0};
    VEC_EACH(member, task->members) {
        VEC_EACH(part, member->plan->source->parts) {
            array_add_oid(&parts, part->oid);
            array_add_oid(&widths,
                          part->parent ? INT16_MAX : (uint32_t)member->plan->source->last_attnum);
        }
    }
    PGresult *result = pg_query(
        pg, err,
        "SELECT oid FROM unnest($1::oid[], $2::int[]) planned(oid, width) JOIN pg_class USING (oid)"
        " WHERE relkind IN ('r', 'p') AND relnatts > width"
        " UNION SELECT inhparent FROM pg_inherits JOIN pg_partitioned_table ON partrelid = "
        "inhparent"
        " WHERE NOT inhdetachpending AND inhparent IN (SELECT unnest($1::oid[]))"
        " AND inhrelid NOT IN (SELECT unnest($1::oid[]))",
        array_text(&parts), array_text(&widths), NULL);
    for (int row = 0; row < PQntuples(result); row++)
        VEC_EACH(member, task->members)
            member->outgrown |=
                source_part_find(member->plan->source, (uint32_t)pg_int(result, row, 0)) != NULL;
    int rc = result ? 0 : -1;
    PQclear(result);
    buf_free(&parts);
    buf_free(&widths);
    return rc;
}

static int run(struct job *job, void *tools)
{
    struct round_task *task = (struct round_task *)job;
    struct pg *pg = &((struct tools *)tools)->pg;
    int rc =
        (task->round->kind == ROUND_LOOSE ? prepare_loose : prepare_snapshot)(task, pg, &job->err);
    return rc == 0 && find_outgrown(task, pg, &job->err) == 0 ? read_sizes(task, pg, &job->err)
                                                              : -1;
}

void round_unref(struct round *round)
{
    if (round == NULL || --round->references > 0)
        return;
    round->copier->snapshots -= round->kind != ROUND_LOOSE;
    pg_close(&round->holder);
    free(round->snapshot);
    free(round);
}

static void finish_member(struct round_task *task, struct member *member)
{
    struct copy *copy = member->copy;
    if (task->task.job.result != 0 || member->failure) {
        copy_failed(copy, member->failure ? member->failure : &task->task.job.err);
    } else if (increment_why_lost(member->increment)) {
        table_rebuild(copy->table, increment_why_lost(member->increment));
    } else if (member->outgrown && !member->busy && member->plan == copy->table->entry.plan) {
        struct err err;
        err_set(&err, ERR_CONFLICT, "it gained a column or a partition meanwhile");
        copy_failed(copy, &err);
    } else if (member->busy || member->outgrown) {
        copy->phase = COPY_WAITING;
        DL_APPEND(task->round->copier->waiting[copy->kind], copy);
    } else {
        copy->round = task->round;
        copy->round->references++;
        copy->increment = member->increment;
        member->increment = NULL;
        copy_begin_reading(copy, task->at.lsn, task->at.time, &task->sizes);
    }
}

static void done(struct job *job)
{
    struct round_task *task = (struct round_task *)job;
    task->round->copier->preparing[task->round->kind]--;
    VEC_EACH(member, task->members) {
        if (member->copy->table && !task_is_moot(&task->task))
            finish_member(task, member);
        copy_unref(member->copy);
        plan_unref(member->plan);
        increment_free(member->increment);
        free(member->cursor);
        free(member->failure);
    }
    round_unref(task->round);
    map_free(&task->sizes, free);
    free(task->members.items);
    free(task);
}

static void enlist(struct copier *copier, struct round_task *task, struct copy *copy)
{
    struct table *table = copy->table;
    DL_DELETE(copier->waiting[copy->kind], copy);
    copy->phase = COPY_BEGINNING;
    copy->references++;
    *VEC_ADD(task->members) = (struct member){
        .copy = copy,
        .plan = plan_ref(table->entry.plan),
        .cursor = str_dup(table->entry.cursor),
        .reach = table->entry.copy.kind == COPY_FILL ? INCREMENT_NEW : INCREMENT_ALL,
    };
    if (!table->entry.born && plan_streams(table->entry.plan)) {
        /* The stream is about to wait for them all: once, not once for each. */
        table->patient_until = clock_steady() + STREAM_PATIENCE;
        table_hold(table);
    }
}

static bool has_room(const struct copier *copier, enum round_kind kind)
{
    if (kind == ROUND_LOOSE)
        return copier->preparing[kind] < 2;
    /* One at a time needs only one spare slot. */
    return copier->preparing[kind] == 0 && copier->snapshots < MOST_SNAPSHOTS;
}

void rounds_turn(struct copier *copier)
{
    copier->crowded = copier->waiting[ROUND_LOOSE] && !has_room(copier, ROUND_LOOSE);
    if (!copier->waiting[ROUND_LOOSE] && !copier->waiting[ROUND_ALIGNED] &&
        !copier->waiting[ROUND_PLAIN]) {
        copier->gather_until = 0;
        return;
    }
    if (copier->gather_until == 0)
        copier->gather_until = clock_steady() + GATHER_FOR;
    if (clock_steady() < copier->gather_until) {
        pipeline_nudge(copier->pipeline, copier->gather_until);
        return;
    }
    for (enum round_kind kind = 0; kind < ROUND_KINDS; kind++) {
        if (copier->waiting[kind] == NULL || !has_room(copier, kind))
            continue;
        struct round_task *task = MEM_NEW(struct round_task);
        while (copier->waiting[kind])
            enlist(copier, task, copier->waiting[kind]);
        task->round = MEM_NEW(struct round);
        *task->round = (struct round){.references = 1, .copier = copier, .kind = kind};
        copier->preparing[kind]++;
        if (kind == ROUND_LOOSE)
            copier->crowded = false;
        copier->snapshots += kind != ROUND_LOOSE;
        pipeline_submit(copier->pipeline, POOL_ROUNDS, &task->task, run, done);
    }
}
