/* sql.h: names and text inside GoogleSQL. */
#pragma once

#include "base/buf.h"

void bq_add_name(struct buf *sql, const char *name);
void bq_add_table(struct buf *sql, const char *project, const char *dataset, const char *table);
void bq_add_string(struct buf *sql, const char *text);

/* A JSON object of those of its members that are not NULL; NULL if none is. */
void bq_begin_object(struct buf *sql);
void bq_end_object(struct buf *sql);
/* name needs no escapes in JSON; value is a JSON expression. */
void bq_add_member(struct buf *sql, const char *name, const char *value);
/* A column's entry in _pgbq_rescued. The caller frees it. */
char *bq_rescued(const char *physical);
