/* parts.h: the pipeline's parts, each in a file of its name. Loop thread only.
 * A part's _turn() does whatever is due, and its _stop() cancels its jobs before they are drained.
 */
#pragma once

#include "control/table.h"

/* attach.c: takes the lock and reads the state, then stays on as the guard. */
void attach_start(struct pipeline *pipeline);

/* slot_setup.c: ends in pipeline_slot_created(). */
void slot_setup_start(struct pipeline *pipeline);

/* guard.c: blocking. Keeps the lock, reports the slot, and makes readers give way. */
int guard_watch(struct task *task, struct pg *pg, struct err *err);
/* Fails if commits on the source would wait for pgbq. */
int guard_check_synchronous(const struct slot *slot, struct err *err);

/* resync.c */
int resync_mark(struct pipeline *pipeline, const struct resync_request *request, struct err *err);
/* Starts a new era, in which no LSN that the state holds means anything. */
void resync_after_gap(struct state *state, bool no_copy);

/* checkpointer.c */
struct checkpointer *checkpointer_new(struct pipeline *pipeline, int64_t stored_rows);
void checkpointer_free(struct checkpointer *checkpointer);
void checkpointer_turn(struct pipeline *pipeline);
void checkpointer_note_change(struct pipeline *pipeline);
/* Asks for one at once, and returns its number. */
int64_t checkpoint_soon(struct pipeline *pipeline);
bool checkpoint_is_stored(const struct pipeline *pipeline, int64_t number);
/* Calls back when the next is stored, or with an error if the session ends first. */
void checkpoint_then(struct pipeline *pipeline, void (*done)(void *owner, const struct err *err),
                     void *owner);
struct checkpoint_report {
    uint64_t lsn;
    int64_t began_at;  /* steady */
    int64_t stored_at; /* wall */
    const struct err *trouble;
};
struct checkpoint_report checkpoint_last(const struct pipeline *pipeline);

/* surveyor.c */
struct surveyor *surveyor_new(void);
void surveyor_free(struct surveyor *surveyor);
void surveyor_turn(struct pipeline *pipeline);
/* Asks for one that sees a streamed transaction, if xid is not 0, and returns its number. */
uint64_t survey_soon(struct pipeline *pipeline, uint32_t xid);
bool survey_is_done(const struct pipeline *pipeline, uint64_t number);

/* replan.c: applies a survey to the tables. */
struct survey;
struct survey_outcome {
    struct survey *survey;
    uint64_t number;
    uint64_t seen_lsn, catalog_lsn;
    struct map observed; /* by title: shapes with their types resolved */
    struct map *known;   /* by title: the version that each was read at */
};
/* False if some table could not be read this time. */
bool replan_tables(struct pipeline *pipeline, const struct survey_outcome *outcome);

/* shield.c: what one survey knows of the settings that withhold values. */
struct listing;
struct shield {
    const struct listing *listing;
    struct map by_oid;    /* the table that each relation was all or part of before */
    VEC(uint32_t) strays; /* those in by_oid that are now part of no selected table */
    struct map lent;      /* by OID: tables that were another's partition between two surveys */
    VEC(const struct table_override *) unmatched;
    VEC(const struct table_pattern *) idle_exclusions;
};
struct survey_outcome;
void shield_begin(struct shield *shield, const struct pipeline *pipeline,
                  const struct survey_outcome *outcome);
/* Whether the table withholds values, and the relation was all or part of it. */
bool shield_follows(const struct shield *shield, const struct table *table, uint32_t oid);
bool shield_withholds(const struct table *table);
/* Whether the table's name must not get the rows that it holds as the other's partition. */
bool shield_bars(const struct table *table, const struct table *parent);
/* The same, and its columns are like the other's. */
bool shield_could_join(const struct table *table, const struct table *parent);
void shield_end(struct shield *shield);
/* The table that this one was renamed or detached from, or NULL. */
const struct table *shield_origin(const struct shield *shield, struct table *table,
                                  const struct source_table *source);
/* Before a table is planned. */
int shield_check(const struct shield *shield, struct table *table,
                 const struct source_table *source, const struct table *origin, struct err *err);

/* owners.c: which table a streamed relation belongs to. */
struct owners {
    struct map current, former; /* by OID */
    struct map listed;          /* every relation's OID, as of the last survey */
    bool any_partitioned;
    VEC(const struct table *) shielded; /* the partitioned tables that withhold values */
};
void owners_rebuild(struct owners *owners, const struct pipeline *pipeline,
                    const struct listing *listing);
void owners_free(struct owners *owners);
/* NULL for none. Lowers *valid_until to the commit from which the answer may differ. */
struct table *owners_find(const struct owners *owners, const struct relation *relation,
                          uint64_t commit, uint64_t *valid_until);

/* partitions.c */
struct detachments;
/* For a change to a relation that was gone before any survey saw it. */
void partitions_mourn_dropped(struct pipeline *pipeline, const struct relation *relation,
                              const struct position *at);
/* Before the survey's tables are planned. */
void partitions_mourn_detached(struct pipeline *pipeline, const struct detachments *detachments);
/* After they are. */
void partitions_note_detached(struct pipeline *pipeline, const struct detachments *detachments);
/* Whether the survey before reported its detachment too. */
bool partitions_knew_detached(const struct pipeline *pipeline, uint32_t oid);
/* Whether a change to one of its parts is the table's to deliver. If not, a copy stands for it. */
bool partitions_admit_early(struct table *table, uint32_t oid, const struct change *change);
/* For a change to a part that may have been taken for empty. */
void partitions_note_used(struct table *table, uint32_t oid);

/* router.c: pgoutput messages to tables. */
struct router *router_new(struct pipeline *pipeline);
void router_free(struct router *router);
/* False if the message must wait, and be given again. */
bool router_take(struct router *router, uint64_t lsn, struct span bytes);
void router_caught_up(struct router *router, uint64_t lsn);
/* The stream starts over. */
void router_reset(struct router *router);
void router_plans_changed(struct router *router);
void router_surveyed(struct router *router, const struct listing *listing);
/* Whether the message that it declined is worth giving again. */
bool router_can_go_on(const struct router *router);
/* The source had flushed no more than lsn at that time. */
void router_note_pulse(struct router *router, uint64_t lsn, int64_t time);

/* changes.c: a streamed row as the one or two changes that the table stores. */
struct message;
struct binding;
struct row_space {
    struct cell *old, *new;
    size_t capacity;
};
void changes_from_row(struct table *table, const struct binding *binding,
                      const struct message *message, struct change change, struct row_space *space);

/* A column in which the row has an enum label that the plan does not know, or NULL. */
const struct plan_column *changes_find_strange_label(const struct plan *plan,
                                                     const struct binding *binding,
                                                     const struct message *message);

/* admitted is false if the table has had it, or was born after it. */
void changes_from_truncate(struct table *table, const struct message *message, struct change change,
                           bool admitted);

/* lookups.c: each table's changes that wait for the source. */
/* whole_row is false for a delete by key; a probe is an update's old row. */
void lookups_write(struct table *table, const struct change *change, bool whole_row, bool probe);
void lookups_turn(struct table *table);
void lookups_discard(struct table *table);
/* Before they are given up for taking too long: the next try is smaller, and later. */
void lookups_back_off(struct table *table);
void lookups_free(struct table *table);
int64_t lookups_stalled_for(const struct table *table);
bool lookups_are_empty(const struct table *table);

/* feed.c: reads the slot. */
struct feed *feed_new(struct pipeline *pipeline);
void feed_stop(struct feed *feed);
void feed_free(struct feed *feed);
void feed_turn(struct pipeline *pipeline);
void feed_note_slot(struct pipeline *pipeline);
bool feed_is_up(const struct feed *feed);
/* Once stopped: sees that the slot is free and confirmed, then ends the pipeline. */
void feed_leave(struct pipeline *pipeline);
/* Ends the pipeline over a failure to read the slot. */
void feed_failed(struct pipeline *pipeline, const struct err *err);

/* copier.c and copy.c */
struct copier *copier_new(struct pipeline *pipeline);
void copier_free(struct copier *copier);
void copier_turn(struct pipeline *pipeline);
void copy_start(struct table *table);
/* What a resumable copy has stored stays in the entry. */
void copy_abort(struct table *table);
/* Whether its position is being settled just now. */
bool copy_is_beginning(const struct table *table);
int64_t copy_stalled_for(const struct table *table);
/* Whether starting over would cost more than the stall has so far. */
bool copy_is_worth_waiting_for(const struct table *table, int64_t stalled_for);
void copy_describe(const struct table *table, json_t *snapshot);

/* rejects.c */
struct rejects *rejects_new(void);
void rejects_free(struct rejects *rejects);
void rejects_turn(struct pipeline *pipeline);
struct reject_list rejects_list(struct pipeline *pipeline);
/* What keeps the table's rejects from being stored, if it has any on their way. */
const struct trouble *rejects_trouble(const struct table *table);
/* Keeps the claim, which may be NULL, and holds the table's log back until they are stored. */
void rejects_send(struct table *table, const char *dataset, struct batch *batches,
                  struct claim *claim);

/* report.c */
json_t *report_snapshot(const struct pipeline *pipeline);
