/* purge.h: takes values that are newly left out, hashed or protected out of the places beside
 * their own column. Blocking, and safe to repeat. */
#pragma once

#include "bigquery/rejected.h"
#include "bigquery/target.h"

struct purge {
    struct strings withheld; /* the columns that archives are to lose */
    VEC(struct table_name) archives;
    struct protection newly_protected;
    bool has_rescued;
    bool hides_rescued; /* pgbq's own queries may not see all of _pgbq_rescued */
};

/* What became of newly protected values in _pgbq_rescued. */
enum rescued_fate {
    RESCUED_NONE,
    RESCUED_WITHHELD,
    RESCUED_COVERED,
    RESCUED_EXPOSED, /* until the table is rebuilt */
};

/* From _pgbq_rescued and the archives. */
int purge_tables(struct bq_rest *rest, const struct target *target, const struct purge *purge,
                 enum rescued_fate *fate, struct err *err);
/* From one dataset's _pgbq_rejected, once the rows that it adds to rejects are stored there. */
int purge_rejects(struct bq_rest *rest, const struct plan *plan, const struct purge *purge,
                  const char *dataset, const struct reject_sink *rejects, struct err *err);
void purge_free(struct purge *purge);
