/* rejected.h: _pgbq_rejected, which keeps what a table could not take. There is one in each
 * dataset. It is a CDC table, so that a replay adds nothing twice. */
#pragma once

#include "bigquery/rest.h"
#include "bigquery/row_format.h"

#define REJECTED_TABLE "_pgbq_rejected"

struct reject {
    const struct plan *plan;
    struct position position;
    const char *op;
    const char *column; /* "" for a whole row */
    const char *reason;
    bool withheld; /* under an access control: only the fact is kept */
};

/* room() yields a serialized ProtoRows, to which one row is then appended. */
struct reject_sink {
    struct buf *(*room)(void *context);
    void *context;
};

struct row_format *rejected_format(void);

/* value is UTF-8, and is cut into as many pieces as it needs. */
void rejected_add(const struct reject_sink *sink, const struct reject *reject, struct span value);
void rejected_add_row(const struct reject_sink *sink, const struct reject *reject,
                      const json_t *row);

int rejected_ensure_table(struct bq_rest *rest, const struct settings *settings,
                          const char *dataset, struct err *err);
/* Adds the rows that leave only the fact of each of a table's entries that holds such a value. */
int rejected_purge(struct bq_rest *rest, const struct plan *plan, const char *dataset,
                   const struct protection *hidden, const struct reject_sink *sink,
                   struct err *err);
