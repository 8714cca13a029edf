/* columns.h: shared by the planner's files that deal with columns. */
#pragma once

#include "plan/draft.h"

enum {
    TEXT_OID = 25,
    VARCHAR_OID = 1043,
};

/* Changes that committed before this survey may carry the column in this form. */
void column_add_form(struct draft *draft, struct plan_column *column, const char *name,
                     uint32_t type_oid, int32_t typmod);
void column_retire(struct draft *draft, struct plan_column *column);
bool column_types_spell_alike(uint32_t a, uint32_t b);

/* column_settings.c */
bool column_settings_mention(const struct table_settings *options, const char *name);
/* The column's entry in a setting that maps columns to values, or NULL. */
const char *column_setting(const struct pairs *pairs, const struct plan_column *column);
enum treatment column_treatment(const struct table_settings *options,
                                const struct plan_column *column);
/* By `exclude` or `hash`, and not just by its absence from `include`. */
bool column_is_withheld_by_name(const struct table_settings *options,
                                const struct plan_column *column);
/* Its treatment must be set. */
int column_choose_conversion(const struct draft *draft, const struct source_base *base,
                             struct plan_column *column, struct err *err);
/* Fails if a setting names a column that the plan does not have. */
int column_settings_check(struct draft *draft, struct err *err);
