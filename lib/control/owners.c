/* owners.c: an OID can be part of one table now, and have been part of another a moment ago. */
#include "control/parts.h"
#include "postgres/listing.h"

/* A table that could not be planned still owns its partitions, so that it is parked for them. */
static void add_unplanned(struct owners *owners, const struct pipeline *pipeline,
                          const struct listed *relation)
{
    const struct listed *root = listed_selected_root(relation);
    if (root == NULL || map_get(&owners->current, MAP_KEY(relation->oid)))
        return;
    char *title = plan_title(root->schema, root->name);
    struct table *table = map_get(&pipeline->by_title, span_of(title));
    if (table && (table->problem || table->unsurveyed))
        map_put(&owners->current, MAP_KEY(relation->oid), table);
    free(title);
}

void owners_rebuild(struct owners *owners, const struct pipeline *pipeline,
                    const struct listing *listing)
{
    owners_free(owners);
    VEC_EACH(table, pipeline->tables) {
        const struct plan *plan = (*table)->entry.plan;
        if (plan == NULL || !plan_streams(plan))
            continue;
        if (plan_is_partitioned(plan) && shield_withholds(*table))
            *VEC_ADD(owners->shielded) = *table;
        VEC_EACH(part, plan->parts) {
            map_put(part->until ? &owners->former : &owners->current, MAP_KEY(part->oid), *table);
            owners->any_partitioned |= !part->leaf;
        }
    }
    VEC_EACH(relation, listing->relations) {
        add_unplanned(owners, pipeline, relation);
        if (relation->parent == NULL || listed_selected_root(relation) == NULL)
            map_put(&owners->listed, MAP_KEY(relation->oid), owners);
    }
}

void owners_free(struct owners *owners)
{
    map_free(&owners->current, NULL);
    map_free(&owners->former, NULL);
    map_free(&owners->listed, NULL);
    free((void *)owners->shielded.items);
    owners->shielded.items = NULL;
    owners->shielded.count = 0;
    owners->any_partitioned = false;
}

struct table *owners_find(const struct owners *owners, const struct relation *relation,
                          uint64_t commit, uint64_t *valid_until)
{
    struct table *former = map_get(&owners->former, MAP_KEY(relation->oid));
    const struct plan *plan = former ? former->entry.plan : NULL;
    const struct plan_part *part = plan ? plan_part_find(plan, relation->oid) : NULL;
    /* What a renamed table does under its new name is the new name's. */
    if (part && commit < part->until &&
        (plan_is_partitioned(plan) ||
         (str_equal(plan->schema, relation->schema) && str_equal(plan->table, relation->name)))) {
        *valid_until = part->until < *valid_until ? part->until : *valid_until;
        return former;
    }
    return map_get(&owners->current, MAP_KEY(relation->oid));
}
