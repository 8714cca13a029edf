/* pattern.h: what this folder needs of table patterns, beyond settings.h. */
#pragma once

#include "config/settings.h"

/* The names in a pattern. A wildcard in one is a byte that only another wildcard matches. */
const char *pattern_schema(const struct table_pattern *pattern);
const char *pattern_table(const struct table_pattern *pattern);

/* Finds the last match among thousands of patterns without trying each. Borrows the patterns. */
struct pattern_index *pattern_index_new(struct table_pattern *const *patterns, size_t count);
void pattern_index_free(struct pattern_index *index);
const struct table_pattern *pattern_index_last_match(const struct pattern_index *index,
                                                     const char *schema, const char *table);
