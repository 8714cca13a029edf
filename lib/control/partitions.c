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

void partitions_mourn_dropped(struct pipeline *pipeline, const struct relation *relation,
                              const struct position *at)
{
    struct binding binding = {0};
    VEC_EACH(table, pipeline->tables) {
        const struct entry *entry = &(*table)->entry;
        if (!is_partitioned_log(entry))
            continue;
        binding_make(&binding, entry->plan, relation, at->commit);
        if (binding.fault == BINDING_SOUND)
            table_mend(*table, COPY_REBUILD, at,
                       "a partition was created and dropped before pgbq saw it");
    }
    free(binding.targets);
}

static bool is_accounted_for(const struct pipeline *pipeline, const struct detachments *earlier,
                             uint32_t oid)
{
    VEC_EACH(detachment, *earlier)
        if (detachment->oid == oid)
            return true;
    VEC_EACH(table, pipeline->tables) {
        const struct plan *plan = (*table)->entry.plan;
        const struct plan_part *part = plan ? plan_part_find(plan, oid) : NULL;
        if (part && part->until == 0 && oid != plan->oid)
            return true;
    }
    return false;
}

void partitions_mourn_detached(struct pipeline *pipeline, const struct detachments *detachments,
                               const struct detachments *earlier)
{
    VEC_EACH(detachment, *detachments) {
        if (is_accounted_for(pipeline, earlier, detachment->oid))
            continue;
        VEC_EACH(table, pipeline->tables)
            if (is_partitioned_log(&(*table)->entry) &&
                plan_part_find((*table)->entry.plan, detachment->from))
                table_rebuild(*table, "a partition may have come and gone before pgbq saw it");
    }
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
    bool had_joined = (int32_t)(change->xid - part->joined_by) > 0;
    bool expected = part->arrival == ARRIVED_WITH_CHANGES;
    if (had_joined && !expected)
        return true;
    if (had_joined || !expected)
        table_mend(table, COPY_REBUILD, &change->position,
                   "a partition changed as it was attached, before pgbq saw it");
    return false;
}
