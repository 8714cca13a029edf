/* increment.h: one run of a table that is read by schedule: which rows are new since the last.
 *
 * A table's row is new if its xmin was not visible to the last run. A watermark only narrows the
 * search, from a value that no open transaction can still commit below. Where runs overlap, a log
 * remembers what it has delivered: transactions for a table, whole rows for a view.
 *
 * A table that is copied whole gets a cursor too, which only `verify` reads. */
#pragma once

#include "postgres/conn.h"
#include "postgres/select.h"

enum {
    INCREMENT_EXTRAS = 3
};

enum increment_reach {
    INCREMENT_ALL,
    INCREMENT_NEW, /* nothing, if there is no cursor yet */
};

struct increment;

/* Blocking; before the snapshot is taken. */
struct increment *increment_begin(struct pg *pg, struct plan *plan, const char *cursor,
                                  enum increment_reach reach, struct err *err);
/* Blocking; in the snapshot's transaction. */
int increment_bind(struct increment *increment, struct pg *pg, struct err *err);
void increment_free(struct increment *increment);

/* These two take NULL. Why the cursor says nothing of this source, so that only a whole copy can
 * make the table right; or NULL. */
const char *increment_why_lost(const struct increment *increment);
/* Whether sifting a row leaves a trace, so that no row may be read twice. */
bool increment_remembers(const struct increment *increment);

/* The next two are safe on any thread. Sets a scan's condition, and perhaps its extra results. */
void increment_restrict(const struct increment *increment, struct scan *scan);
/* Given a row's extra results: 1 if it is to be delivered, 0 if it has been, or -1. */
int increment_sift(struct increment *increment, const struct cell *extras, struct err *err);

/* Once every row has been sifted: where the next run goes on from. The caller frees it. */
char *increment_cursor(const struct increment *increment);

/* Blocking. 1 if a watermark must stay where it is, so that each run reads the whole table. */
int increment_holds_watermark(struct pg *pg, const struct plan *plan, struct err *err);
/* Blocking. An SQL condition that is false for the rows which the runs up to the cursor have
 * sent as they now are, or which no later run will. The caller frees it. */
char *increment_unsent(struct pg *pg, const struct plan *plan, const char *cursor, struct err *err);
