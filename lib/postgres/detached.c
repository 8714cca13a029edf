#include "postgres/detached.h"

#define IS_RECENT(row) "age(" row ".xmin) BETWEEN 0 AND age($1::xid8::xid)"
#define COLUMNS_OF(table)                                                                          \
    " FROM pg_attribute a WHERE attrelid = " table ".oid AND attnum > 0 AND NOT attisdropped"

/* The catalog does not remember a parent. But DETACH updates the table's row and every column's,
 * and leaves those of its system columns as they were created. */
static const char read_detached[] =
    "WITH detached AS MATERIALIZED ("
    " SELECT c.oid, ARRAY(SELECT attname" COLUMNS_OF(
        "c") ") names FROM pg_class c"
             " WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'"
             " AND (c.oid IN (SELECT inhrelid FROM pg_inherits WHERE inhdetachpending)"
             "  OR NOT c.relispartition AND " IS_RECENT(
                 "c") " AND ("
                      "   SELECT bool_and(" IS_RECENT(
                          "a") " AND NOT EXISTS (SELECT FROM pg_attribute s"
                               "    WHERE s.attrelid = c.oid AND s.attnum = -1 AND s.xmin = a.xmin "
                               "AND s.cmin = a.cmin))" COLUMNS_OF(
                                   "c") ")))"
                                        " SELECT d.oid, p.oid FROM detached d, "
                                        "pg_partitioned_table, LATERAL (SELECT partrelid oid) p,"
                                        " LATERAL (SELECT ARRAY(SELECT attname" COLUMNS_OF(
                                            "p") ") names) n"
                                                 " WHERE d.oid <> p.oid AND (d.names <@ n.names OR "
                                                 "d.names @> n.names)";

int detached_read(struct pg *pg, const char *horizon, struct detachments *found, struct err *err)
{
    PGresult *result = pg_query(pg, err, read_detached, horizon, NULL);
    if (result == NULL)
        return -1;
    for (int row = 0; row < PQntuples(result); row++)
        *VEC_ADD(*found) =
            (struct detachment){(uint32_t)pg_int(result, row, 0), (uint32_t)pg_int(result, row, 1)};
    PQclear(result);
    return 0;
}
