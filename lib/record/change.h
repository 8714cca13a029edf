/* change.h: one row change, whichever way it was captured. It borrows everything it points to. */
#pragma once

#include "base/buf.h"
#include "record/position.h"

enum op {
    OP_COPY,
    OP_INSERT,
    OP_UPDATE,
    OP_DELETE,
    OP_TRUNCATE,
    OP_RESET,
    OP_COUNT,
};

static inline const char *op_name(enum op op)
{
    static const char *const names[] = {"COPY", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "RESET"};
    return names[op];
}

/* PostgreSQL text, in the database's encoding. Zeroed, it is NULL. */
struct cell {
    const char *data; /* NULL for NULL, and for an unchanged value that is not known */
    uint32_t len;
    bool unchanged; /* the change did not carry it; any data was read from the table later */
};

static inline struct span cell_span(const struct cell *cell)
{
    return (struct span){cell->data, cell->len};
}

struct change {
    enum op op;
    struct position position;
    int64_t committed_at;
    uint32_t xid;
    uint32_t part;      /* the OID of the table or partition that holds the row */
    struct cell *cells; /* one for each of the plan's columns; NULL if the op has no row */
    const char *key;    /* a derived key, in place of the cells, for a delete by key alone */
    bool unscreened;    /* a DELETE of a row that may never have met `where` */
};
