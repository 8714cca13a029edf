/* catalog.h: selected tables in full. Read them in the transaction that read the listing. */
#pragma once

#include "postgres/listing.h"
#include "record/source.h"

/* Fills tables[i], which the caller unrefs even after a failure, for each of roots. horizon is
 * the oldest transaction that the previous read could not see, or NULL. */
int catalog_read(struct pg *pg, const struct listing *listing, const struct listed *const *roots,
                 size_t count, const char *horizon, struct source_table **tables, struct err *err);

/* The result of a user's query, as a table. */
struct source_table *catalog_read_query(struct pg *pg, const struct table_override *override,
                                        struct err *err);
