/* sql.h: names and text inside GoogleSQL. */
#pragma once

#include "base/buf.h"

void bq_add_name(struct buf *sql, const char *name);
void bq_add_table(struct buf *sql, const char *project, const char *dataset, const char *table);
void bq_add_string(struct buf *sql, const char *text);

/* Joins those of the members between them that are not NULL, into text or into a JSON object that
 * is NULL if it would be empty. Text that was joined before can stand for members, after a comma.
 */
#define BQ_MEMBERS_BEGIN "ARRAY_TO_STRING([CAST(NULL AS STRING)"
#define BQ_MEMBERS_END "], ',')"
#define BQ_OBJECT_BEGIN "PARSE_JSON(NULLIF(CONCAT('{', " BQ_MEMBERS_BEGIN
#define BQ_OBJECT_END BQ_MEMBERS_END ", '}'), '{}'))"
/* name needs no escapes in JSON; value is a JSON expression. */
void bq_add_member(struct buf *sql, const char *name, const char *value);
/* A column's entry in _pgbq_rescued. The caller frees it. */
char *bq_rescued(const char *physical);
