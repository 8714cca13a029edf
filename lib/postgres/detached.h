/* detached.h: tables that may have been partitions since the last survey, and are no longer. */
#pragma once

#include "postgres/conn.h"

struct detachment {
    uint32_t oid;
    uint32_t from; /* a partitioned table with such columns; there may be several */
};

struct detachments {
    struct detachment *items;
    size_t count;
};

/* horizon is the previous survey's. */
int detached_read(struct pg *pg, const char *horizon, struct detachments *found, struct err *err);
