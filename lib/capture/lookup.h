/* lookup.h: asks the source for what a streamed change lacks: unchanged TOAST values, generated
 * columns, and whether it passes the `where` setting. */
#pragma once

#include "bigquery/row_format.h"
#include "postgres/conn.h"
#include "record/change.h"
#include "state/entry.h"

/* A change with its own copy of its values. */
struct held_change {
    struct change change;
    struct row_format *format;
    struct progress claimed; /* from before its transaction */
    size_t bytes;
    bool asks;  /* else it only waits its turn */
    bool probe; /* an update's old row: only whether it passed the filter matters */
    bool answered;
    bool blind; /* without the source, which could not be asked */
    bool found; /* false if it lacks a value, and its row is gone */
    bool passes;
    char *answer;
    struct held_change *prev, *next;
};

/* Whether a change cannot be delivered as it is. whole_row is false for a delete by key. */
bool lookup_needed(const struct plan *plan, const struct change *change, bool whole_row);

struct held_change *held_change_new(const struct change *change, struct row_format *format);
void held_change_free(struct held_change *held);

/* Blocking. Answers changes of one format and, if its key is per part, one part. Once the answers
 * exceed limit bytes it stops, with at least one answered. Adds their size to *fetched. */
int lookup_run(struct pg *pg, struct held_change *list, size_t limit, size_t *fetched,
               struct err *err);
