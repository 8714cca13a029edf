/* partitions.c: partitions that came, went or were written to between two surveys.
 *
 * One that no survey saw is no part of any plan, so its changes are not delivered. Its table is
 * right without them, but a log that it could have belonged to has a gap. */
#include "control/parts.h"
#include "plan/binding.h"
#include "postgres/detached.h"

static bool is_partitioned_log(const struct entry *entry)
{
    return entry->plan && entry->plan->keeps_history && plan_streams(entry->plan) &&
           plan_is_partitioned(entry->plan) && entry->born;
}

/* A RESET would put the rows that an archive keeps out of sight. */
static bool may_reset(const struct table *table)
{
    if (table->entry.plan->options->keep_partition_drop)
        log_warning(
            "table %s may lack the rows of a partition that came and went between two polls",
            table->title);
    return !table->entry.plan->options->keep_partition_drop;
}

static bool has_its_columns(const struct plan *plan, const struct relation *relation,
                            uint64_t commit)
{
    struct binding binding = {0};
    binding_make(&binding, plan, relation, commit);
    bool has_all = binding.fault == BINDING_SOUND;
    VEC_EACH(column, plan->columns) {
        bool sent = column->retired || column->since == 0 || commit < column->since;
        for (size_t i = 0; has_all && i < relation->columns.count; i++)
            sent |= &plan->columns.items[binding.targets[i]] == column;
        has_all &= sent;
    }
    free(binding.targets);
    return has_all;
}

void partitions_mourn_dropped(struct pipeline *pipeline, const struct relation *relation,
                              const struct position *at)
{
    VEC_EACH(table, pipeline->tables) {
        const struct entry *entry = &(*table)->entry;
        if (is_partitioned_log(entry) && has_its_columns(entry->plan, relation, at->commit) &&
            may_reset(*table))
            table_mend(*table, COPY_REBUILD, at,
                       "a partition was created and dropped before pgbq saw it");
    }
}

bool partitions_knew_detached(const struct pipeline *pipeline, uint32_t oid)
{
    VEC_EACH(earlier, pipeline->header.detached)
        if (*earlier == oid)
            return true;
    return false;
}

static bool is_accounted_for(const struct pipeline *pipeline, uint32_t oid)
{
    VEC_EACH(table, pipeline->tables) {
        const struct plan *plan = (*table)->entry.plan;
        const struct plan_part *part = plan ? plan_part_find(plan, oid) : NULL;
        if (part && part->until == 0 && oid != plan->oid)
            return true;
    }
    return partitions_knew_detached(pipeline, oid);
}

void partitions_mourn_detached(struct pipeline *pipeline, const struct detachments *detachments)
{
    VEC_EACH(detachment, *detachments) {
        if (is_accounted_for(pipeline, detachment->oid))
            continue;
        VEC_EACH(table, pipeline->tables)
            if (is_partitioned_log(&(*table)->entry) &&
                plan_part_find((*table)->entry.plan, detachment->from) && may_reset(*table))
                table_rebuild(*table, "a partition may have come and gone before pgbq saw it");
    }
}

void partitions_note_detached(struct pipeline *pipeline, const struct detachments *detachments)
{
    pipeline->header.detached.count = 0;
    VEC_EACH(detachment, *detachments)
        *VEC_ADD(pipeline->header.detached) = detachment->oid;
}

void partitions_note_used(struct table *table, uint32_t oid)
{
    const struct plan_part *part = plan_part_find(table->entry.plan, oid);
    if (part == NULL || !part->empty)
        return;
    bool gone = part->until != 0;
    struct plan *plan = plan_copy(table->entry.plan, table->pipeline->settings);
    plan_part_find(plan, oid)->empty = false;
    table_set_plan(table, plan);
    plan_unref(plan);
    table->plan_changed = true;
    table_changed(table);
    if (gone && !table->entry.plan->options->keep_partition_drop)
        table_rebuild(table, "a partition was detached or dropped");
}

/* What it did before it joined must not count: its rows may have had other partitions' keys, or
 * have gone unpublished since. Transaction IDs tell before from after only as a rule, so they
 * decide no more than whether a log needs a RESET. */
bool partitions_admit_early(struct table *table, uint32_t oid, const struct change *change)
{
    const struct plan *plan = table->entry.plan;
    const struct plan_part *part = plan ? plan_part_find(plan, oid) : NULL;
    if (part == NULL || change->position.commit >= part->since)
        return true;
    if (part->arrival != ARRIVED_EMPTY && !plan->keeps_history)
        return false;
    bool had_joined = xid_follows(change->xid, part->joined_by);
    if (part->arrival == ARRIVED_NEW)
        return had_joined;
    bool expected = part->arrival == ARRIVED_WITH_CHANGES;
    if (had_joined && !expected)
        return true;
    if (had_joined || !expected)
        table_mend(table, COPY_REBUILD, &change->position,
                   "a partition changed as it was attached, before pgbq saw it");
    return false;
}
