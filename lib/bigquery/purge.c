#include "bigquery/purge.h"

#include "bigquery/contents.h"

/* A log can be rewritten. A merge table cannot, but its view does not depend on _pgbq_rescued, so
 * that can take the columns' controls. */
static int purge_rescued(struct bq_rest *rest, const struct target *target,
                         const struct purge *purge, enum rescued_fate *fate, struct err *err)
{
    const struct strings *columns = &purge->newly_protected.columns;
    if (columns->count == 0 || !target->created)
        return 0;
    int rc = purge->hides_rescued ? purge->has_rescued
                                  : contents_hold_rescued(rest, target, columns, err);
    if (rc <= 0)
        return rc;
    if (target->plan->storage == STORAGE_LOG) {
        *fate = RESCUED_WITHHELD;
        return contents_withhold(rest, target, columns, err);
    }
    rc = target_cover_rescued(rest, target, columns, err);
    *fate = rc > 0 ? RESCUED_COVERED : RESCUED_EXPOSED;
    return rc < 0 ? -1 : 0;
}

int purge_tables(struct bq_rest *rest, const struct target *target, const struct purge *purge,
                 enum rescued_fate *fate, struct err *err)
{
    *fate = RESCUED_NONE;
    if (purge_rescued(rest, target, purge, fate, err) != 0)
        return -1;
    VEC_EACH(archive, purge->archives)
        if (contents_scrub(rest, target, archive, &purge->withheld, err) != 0)
            return -1;
    return 0;
}

int purge_rejects(struct bq_rest *rest, const struct plan *plan, const struct purge *purge,
                  const char *dataset, const struct reject_sink *rejects, struct err *err)
{
    struct protection hidden = {purge->newly_protected.table, strings_copy(&purge->withheld)};
    VEC_EACH(name, purge->newly_protected.columns)
        strings_add(&hidden.columns, *name);
    int rc = rejected_purge(rest, plan, dataset, &hidden, rejects, err);
    strings_free(&hidden.columns);
    return rc;
}

void purge_free(struct purge *purge)
{
    strings_free(&purge->withheld);
    strings_free(&purge->newly_protected.columns);
    VEC_EACH(archive, purge->archives) {
        free(archive->dataset);
        free(archive->table);
    }
    free(purge->archives.items);
}
