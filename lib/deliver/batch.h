/* batch.h: encoded rows that go in one request. No I/O.
 * A batch belongs to one thread at a time, and has a claim only on the loop's. */
#pragma once

#include "base/budget.h"
#include "bigquery/row_format.h"
#include "state/ledger.h"

struct batch {
    struct buf rows; /* a serialized ProtoRows */
    size_t count;
    struct row_format *format;
    struct claim *claim; /* released when the batch is stored, or given up */
    bool sealed;         /* takes no more rows */
    struct budget *budget;
    size_t charged;

    /* The writer's. */
    int64_t offset;
    struct refusal *refusals;
    struct batch *prev, *next;
};

/* The last batch of a list if it has room for a row in this format, else a new one at the end. */
struct batch *batch_with_room(struct batch **list, struct row_format *format,
                              struct budget *budget);
/* For one that is likely to fill up: spares it the growing. */
void batch_reserve(struct batch *batch);
/* After appending to rows: counts one more, and charges the budget. */
void batch_grew(struct batch *batch);
bool batch_is_full(const struct batch *batch);

void batch_free(struct batch *batch);
void batches_free(struct batch **list);
/* Seals each, and gives it a reference to the claim. */
void batches_claim(struct batch *list, struct claim *claim);

/* Removes the rows for which keep() says false. */
void batch_filter(struct batch *batch, bool (*keep)(void *context, size_t index, struct span row),
                  void *context);
/* Takes these in place of its own, and seals it. */
void batch_set_rows(struct batch *batch, struct buf rows, size_t count);
/* Seals it, and gives back the memory of every other row. */
void batch_keep_first(struct batch *batch);
/* Moves the second half of its rows to a new batch. */
struct batch *batch_split(struct batch *batch);
/* Of a plan's rows. */
struct position batch_last_position(const struct batch *batch);

/* Collects rows for _pgbq_rejected. */
struct reject_list {
    struct row_format *format;
    struct budget *budget;
    struct batch *batches;
};
struct buf *reject_list_room(void *list);
/* Takes the batches, charged in full. */
struct batch *reject_list_take(struct reject_list *list);
