/* absorb.c: makes room in a plan for a shape that the stream shows, but no survey ever saw. */
#include "plan/binding.h"
#include "plan/columns.h"

/* Whether a withheld or hashed column may have been altered after the commit. */
static bool protects_since(const struct draft *draft, uint64_t commit)
{
    VEC_EACH(column, draft->plan->columns)
        if (column->treatment != TREATMENT_SENT && column->attnum > 0 &&
            (commit <= column->steady_since || draft->source == NULL))
            return true;
    return false;
}

static void absorb_column(struct draft *draft, const struct relation_column *observed)
{
    struct plan_column fresh = {.source = str_dup(observed->name),
                                .retired = true,
                                .toastable = true,
                                .type_oid = observed->type_oid,
                                .typmod = observed->typmod};
    struct err ignored;
    bool name_known = false, unsteady = protects_since(draft, draft->request->observed_commit);
    fresh.treatment = column_treatment(draft->options, &fresh);
    bool convertible = column_choose_conversion(draft, &observed->base, &fresh, &ignored) == 0;
    for (size_t i = draft->plan->columns.count; i-- > 0;) {
        struct plan_column *column = &draft->plan->columns.items[i];
        if (!str_equal(column->source, observed->name))
            continue;
        name_known = true;
        /* Under another type, a protected column's name does not show that it is in its place. */
        if (unsteady && (column->treatment != TREATMENT_SENT || column->attnum == 0))
            continue;
        if (column->treatment != TREATMENT_SENT ||
            (convertible && conversion_equal(&column->conversion, &fresh.conversion))) {
            column_add_form(draft, column, observed->name, observed->type_oid, observed->typmod);
            if (draft->source && column_is_delivered(column) &&
                !column_types_spell_alike(column->type_oid, observed->type_oid))
                draft_need(draft, plan_is_keyed_by(draft->plan, i) ? COPY_SWEEP : COPY_REFRESH,
                           "column \"%s\" had another type for a while", column->source);
            plan_column_free(&fresh);
            return;
        }
    }
    /* It might be a withheld column, under another name for a while. */
    if (!draft->plan->keeps_history || !convertible || unsteady ||
        (!name_known && protects_since(draft, 0))) {
        fresh.treatment = TREATMENT_WITHHELD;
        column_choose_conversion(draft, &observed->base, &fresh, &ignored);
    }
    column_retire(draft, &fresh);
    *VEC_ADD(draft->plan->columns) = fresh;
}

void draft_absorb(struct draft *draft)
{
    const struct relation *observed = draft->request->observed;
    uint64_t commit = draft->request->observed_commit;
    struct binding binding = {0};
    binding_make(&binding, draft->plan, observed, commit);
    size_t known = draft->plan->columns.count;
    for (size_t i = 0; i < observed->columns.count; i++)
        if (binding.targets[i] == UINT32_MAX)
            absorb_column(draft, &observed->columns.items[i]);

    binding_make(&binding, draft->plan, observed, commit);
    bool perhaps_renamed = draft->plan->columns.count > known && binding.lacks_columns;
    if (binding.fault != BINDING_SOUND || perhaps_renamed) {
        draft->plan->lenient_until = draft->request->catalog_lsn;
        if (draft->source)
            draft_need(draft, COPY_REBUILD, "its columns or key changed more than once");
    }
    free(binding.targets);
}
