/* completion.h: the statement that asks the source for what a batch of changes lacks. */
#pragma once

#include "postgres/select.h"

/* The results are the change's index, whether its row is still there and whether it passes `where`,
 * then the places: unchanged values and computed ones. */
enum {
    COMPLETION_HEAD = 3
};

struct completion_query {
    struct buf sql;
    struct places places;
    const struct source_part *reads; /* NULL if the changes' own values are enough */
    bool runs_user_sql;
};

/* For changes from one part. */
struct completion_query completion_query_for(const struct plan *plan,
                                             const struct change *const *changes, size_t count);
void completion_query_free(struct completion_query *query);
