/* table_task.h: the steps of a table's life cycle that go through BigQuery's REST API. */
#pragma once

#include "control/table.h"

void table_task_start(struct table *table, enum step step);
void table_task_cancel(struct table *table);

struct views table_views(const struct table *table);
uint64_t views_fingerprint(const struct views *views);
/* The max_staleness that it should have now. */
int64_t table_staleness(const struct table *table);
/* NULL if none is. */
struct retired_table *table_due_to_drop(const struct table *table);
