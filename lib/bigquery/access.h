/* access.h: the access controls that users put on a physical table. */
#pragma once

#include "bigquery/rest.h"
#include "bigquery/row_format.h"

/* Gives a field whatever a user set on another: policy tags, data policies, a description. */
void access_inherit_field(json_t *field, const json_t *from);
/* Gives one of pgbq's own fields the controls of the table's columns that it can reveal, unless a
 * user has chosen its controls. False if theirs differ: a field takes only one set. */
bool access_cover_field(json_t *field, const json_t *table, const struct strings *columns);
/* Whether the columns have controls, but no longer those that such a field was given. */
bool access_cover_is_outdated(const json_t *table, const char *name);
/* Adds to a patch the resource tags, which IAM conditions and deny policies go by. */
void access_inherit_tags(const json_t *table, const json_t *from, json_t *patch);
/* Gives one table another's IAM bindings and row access policies. Safe to repeat. */
int access_inherit(struct bq_rest *rest, const json_t *table, const json_t *from, struct err *err);
/* Fails if they cannot be read: a guess would either expose rejected values or lose them. */
int access_read(struct bq_rest *rest, const struct settings *settings, const json_t *table,
                struct protection *protection, struct err *err);
