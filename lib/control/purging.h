/* purging.h: what a table owes once a column is newly left out, hashed or protected, and the step
 * that pays it. Loop thread only, but for purging_run(). */
#pragma once

#include "control/table.h"

/* Its access controls have just been read. */
void table_take_protection(struct table *table, const struct target_report *report);
/* The earlier generations that the views have left go at once. */
void table_end_grace(struct table *table);
/* Whether a purge is owed, and nothing that it would miss is on its way. */
bool table_can_purge(const struct table *table);

/* A copy of all that one purge needs, and then its outcome. */
struct purging;

struct purging *purging_new(const struct table *table);
/* Blocking. */
int purging_run(struct purging *self, struct bq_rest *rest, const struct target *target,
                struct err *err);
void purging_apply(struct purging *self, struct table *table);
void purging_free(struct purging *self);
