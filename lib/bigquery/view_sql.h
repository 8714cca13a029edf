/* view_sql.h: the queries behind the views that users read. No I/O. */
#pragma once

#include "plan/plan.h"

enum {
    LONGEST_VIEW = 256 * 1024 /* characters */
};

struct view {
    char *name;
    char *sql;
    bool is_part; /* of a view that would be too long, which needs it first; as may a later part */
};

struct views {
    struct view *items;
    size_t count;
};

/* <name> first. has_rescued says that _pgbq_rescued may hold something to rename or hide. */
struct views views_for(const struct plan *plan, uint32_t generation, bool has_rescued);
void views_free(struct views *views);
