#include "control/purging.h"

#include "base/clock.h"
#include "bigquery/purge.h"
#include "control/parts.h"

struct purging {
    struct purge purge;
    enum rescued_fate rescued;
    struct strings datasets;    /* its own, then those that it has left */
    struct reject_list *blanks; /* for each one's _pgbq_rejected */
};

void table_end_grace(struct table *table)
{
    VEC_EACH(retired, table->entry.retired)
        if (retired->drop_at != 0)
            retired->drop_at = clock_wall();
}

static void owe_purge(struct table *table, const struct protection *found)
{
    struct entry *entry = &table->entry;
    struct protection *fresh = &entry->newly_protected;
    fresh->table |= found->table && !entry->protection.table;
    VEC_EACH(name, found->columns)
        if (!strings_contain(&entry->protection.columns, *name) &&
            !str_starts_with(*name, COLUMN_PREFIX))
            strings_add(&fresh->columns, *name);
    if (!fresh->table && fresh->columns.count == 0)
        return;
    entry->purging = true;
    table->purge_sent = false;
    /* They lack the control, or have not been purged for it. */
    entry->tainted |= entry->shown_generation != entry->generation;
    table_end_grace(table);
}

void table_take_protection(struct table *table, const struct target_report *report)
{
    const struct protection *found = &report->protection;
    struct protection *known = &table->entry.protection;
    /* Its columns then count as newly protected. */
    if (report->retagged)
        strings_free(&known->columns);
    bool changed = known->table != found->table || !strings_equal(&known->columns, &found->columns);
    table_note_protection(table, changed);
    if (!changed)
        return;
    owe_purge(table, found);
    strings_free(&known->columns);
    *known = (struct protection){found->table, strings_copy(&found->columns)};
    table_forget_format(table);
    table_changed(table);
}

bool table_can_purge(const struct table *table)
{
    const struct entry *entry = &table->entry;
    /* The views must have left an archive before it loses columns. */
    bool views_hold = entry->purged.count > 0 && entry->archives.count > 0 &&
                      entry->shown_generation != entry->generation;
    return entry->purging && !table->purge_sent && !views_hold && table->rejects_pending == 0 &&
           entry->copy.committing.count == 0;
}

struct purging *purging_new(const struct table *table)
{
    const struct entry *entry = &table->entry;
    struct purging *self = MEM_NEW(struct purging);
    self->purge = (struct purge){.withheld = strings_copy(&entry->purged),
                                 .newly_protected = {entry->newly_protected.table,
                                                     strings_copy(&entry->newly_protected.columns)},
                                 .has_rescued = entry->rescued > 0,
                                 .hides_rescued =
                                     entry->max_staleness > 0 || entry->protection.table ||
                                     strings_contain(&entry->protection.columns, COLUMN_RESCUED)};
    VEC_EACH(archive, entry->archives)
        table_name_set(VEC_ADD(self->purge.archives), archive->dataset, archive->table);

    strings_add(&self->datasets, entry->plan->dataset);
    VEC_EACH(dataset, entry->former_datasets)
        if (!strings_contain(&self->datasets, *dataset))
            strings_add(&self->datasets, *dataset);
    self->blanks = MEM_ARRAY(struct reject_list, self->datasets.count);
    for (size_t i = 0; i < self->datasets.count; i++)
        self->blanks[i] = rejects_list(table->pipeline);
    return self;
}

int purging_run(struct purging *self, struct bq_rest *rest, const struct target *target,
                struct err *err)
{
    if (purge_tables(rest, target, &self->purge, &self->rescued, err) != 0)
        return -1;
    for (size_t i = 0; i < self->datasets.count; i++) {
        const char *dataset = self->datasets.items[i];
        if (purge_rejects(rest, target->plan, &self->purge, dataset,
                          &(struct reject_sink){reject_list_room, &self->blanks[i]}, err) == 0)
            continue;
        if (i == 0 || err->kind != ERR_DENIED)
            return -1;
        /* A dataset that pgbq has left need not stay open to it. */
        log_warning("table %s: %s." REJECTED_TABLE " may hold values that are protected or left "
                    "out now, and pgbq is denied access to it",
                    target->plan->title, dataset);
    }
    return 0;
}

static void on_purged(void *owner)
{
    struct table *table = owner;
    struct entry *entry = &table->entry;
    if (table->pipeline->phase == PHASE_ENDED || !table->purge_sent)
        return;
    entry->purging = entry->newly_protected.table = table->purge_sent = false;
    strings_free(&entry->newly_protected.columns);
    strings_free(&entry->purged);
    table_changed(table);
}

static void settle_rescued(struct table *table, enum rescued_fate fate)
{
    if (fate == RESCUED_WITHHELD) {
        log_warning("table %s: the rescued values of its newly protected columns are withheld now",
                    table->title);
    } else if (fate == RESCUED_COVERED) {
        log_warning("table %s: " COLUMN_RESCUED " holds values of its newly protected columns, and "
                    "has been given their access controls",
                    table->title);
        table->audit_at = 0;
    } else if (fate == RESCUED_EXPOSED) {
        table->entry.tainted = true;
        table_owe(table, &(struct copy_request){
                             COPY_REBUILD, COLUMN_RESCUED " holds values that are protected now",
                             UINT64_MAX, .forced = true});
    }
}

void purging_apply(struct purging *self, struct table *table)
{
    settle_rescued(table, self->rescued);
    table->purge_sent = true;
    struct claim *claim = claim_counting(NULL, on_purged, table);
    for (size_t i = 0; i < self->datasets.count; i++) {
        if (self->blanks[i].batches)
            log_warning("table %s: its values in %s." REJECTED_TABLE
                        " that are protected or left out now are withheld",
                        table->title, self->datasets.items[i]);
        rejects_send(table, self->datasets.items[i], reject_list_take(&self->blanks[i]), claim);
    }
    claim_unref(claim);
}

void purging_free(struct purging *self)
{
    if (self == NULL)
        return;
    for (size_t i = 0; i < self->datasets.count; i++)
        batches_free(&self->blanks[i].batches);
    free(self->blanks);
    strings_free(&self->datasets);
    purge_free(&self->purge);
    free(self);
}
