/* shield.c: settings that keep values out of BigQuery go by a table's name. So that they cannot
 * be slipped past, a table is refused if it has shed such a name, inherits from one, or may be the
 * one that a misspelt override meant. An override of its own, even an empty one, settles it. */
#include "config/pattern.h"
#include "config/suggest.h"
#include "control/parts.h"
#include "postgres/survey.h"

static void note_unmatched(struct shield *shield, const struct table_override *override)
{
    VEC_EACH(relation, shield->listing->relations)
        if (str_equal(relation->name, override->table) &&
            str_equal(relation->schema, override->schema))
            return;
    *VEC_ADD(shield->unmatched) = override;
}

bool shield_withholds(const struct table *table)
{
    const struct entry *entry = &table->entry;
    return settings_withhold(
        settings_for_table(table->pipeline->settings, entry->schema, entry->table));
}

static bool has_override(const struct table *table)
{
    const struct settings *settings = table->pipeline->settings;
    return settings_for_table(settings, table->entry.schema, table->entry.table) !=
           &settings->defaults;
}

/* Whether its plan has followed the relation until now. */
static bool goes_on_as(const struct table *table, uint32_t oid)
{
    const struct plan *plan = table->entry.plan;
    const struct plan_part *root = plan && plan->oid == oid ? plan_part_find(plan, oid) : NULL;
    return root && root->until == 0;
}

bool shield_bars(const struct table *table, const struct table *parent)
{
    return !has_override(table) && shield_withholds(parent);
}

/* Either may have been migrated since it was planned, so most names are enough. */
bool shield_could_join(const struct table *table, const struct table *parent)
{
    size_t shared = 0, count = 0;
    VEC_EACH(column, parent->entry.plan->columns) {
        count += !column->retired;
        VEC_EACH(own, table->entry.plan->columns)
            shared += !column->retired && !own->retired && str_equal(own->source, column->source);
    }
    return shared * 2 > count && shield_bars(table, parent);
}

/* It is stored, as the other table's plan soon forgets the OID. */
static void note_origin(struct table *table, uint32_t oid, const struct table *origin)
{
    struct entry *entry = &table->entry;
    if (origin && origin != table && !goes_on_as(table, oid) &&
        !(entry->former_oid == oid &&
          (str_equal(entry->former_title, origin->title) || !shield_withholds(origin)))) {
        entry->former_oid = oid;
        str_set(&entry->former_title, origin->title);
        table_changed(table);
    }
}

static void note_parts(struct shield *shield, const struct pipeline *pipeline, bool former)
{
    VEC_EACH(table, pipeline->tables) {
        const struct plan *plan = (*table)->entry.plan;
        if (plan == NULL || plan->oid == 0)
            continue;
        if (former && !map_get(&shield->by_oid, MAP_KEY(plan->oid)))
            map_put(&shield->by_oid, MAP_KEY(plan->oid), *table);
        VEC_EACH(part, plan->parts) {
            const struct table *other = map_get(&shield->by_oid, MAP_KEY(part->oid));
            if (former ? !other || !shield_withholds(other) : part->until == 0)
                map_put(&shield->by_oid, MAP_KEY(part->oid), *table);
        }
    }
}

static void note_detached(struct shield *shield, const struct pipeline *pipeline,
                          const struct detachment *detachment)
{
    uint32_t oid = detachment->oid;
    struct table *parent = map_get(&shield->by_oid, MAP_KEY(detachment->from));
    struct table *known = map_get(&shield->by_oid, MAP_KEY(oid));
    if (parent == NULL || !shield_withholds(parent))
        return;
    bool lent = known && goes_on_as(known, oid) && shield_could_join(known, parent) &&
                !partitions_knew_detached(pipeline, oid);
    if (lent)
        map_put(&shield->lent, MAP_KEY(oid), known);
    if (lent || known == NULL)
        map_put(&shield->by_oid, MAP_KEY(oid), parent);
}

void shield_begin(struct shield *shield, const struct pipeline *pipeline,
                  const struct survey_outcome *outcome)
{
    const struct survey *survey = outcome->survey;
    *shield = (struct shield){.listing = &survey->listing};
    bool any_changed = pipeline->phase == PHASE_STARTING || survey->detachments.count > 0 ||
                       outcome->observed.items != NULL;
    VEC_EACH(table, survey->tables)
        any_changed |= !table->unchanged;
    if (!any_changed)
        return;
    VEC_EACH(override, pipeline->settings->overrides)
        if (settings_withhold(&override->settings) && !override->settings.query)
            note_unmatched(shield, override);
    VEC_EACH(pattern, pipeline->settings->tables)
        if (pattern_excludes(*pattern) && !pattern_has_wildcard(*pattern) &&
            !listing_has_match(&survey->listing, pipeline->settings, *pattern))
            *VEC_ADD(shield->idle_exclusions) = *pattern;
    /* One that was refused has no plan to pass its origin on, should it be renamed again. */
    VEC_EACH(table, pipeline->tables) {
        const struct entry *entry = &(*table)->entry;
        if (entry->former_oid != 0)
            map_put(&shield->by_oid, MAP_KEY(entry->former_oid),
                    map_get(&pipeline->by_title, span_of(entry->former_title)));
    }
    note_parts(shield, pipeline, true);
    note_parts(shield, pipeline, false);
    VEC_EACH(detachment, survey->detachments)
        note_detached(shield, pipeline, detachment);
    VEC_EACH(relation, survey->listing.relations)
        if (!listed_selected_root(relation) && map_get(&shield->by_oid, MAP_KEY(relation->oid)))
            *VEC_ADD(shield->strays) = relation->oid;
}

bool shield_follows(const struct shield *shield, const struct table *table, uint32_t oid)
{
    return map_get(&shield->by_oid, MAP_KEY(oid)) == table && shield_withholds(table);
}

void shield_end(struct shield *shield)
{
    map_free(&shield->by_oid, NULL);
    map_free(&shield->lent, NULL);
    free(shield->strays.items);
    free((void *)shield->unmatched.items);
    free((void *)shield->idle_exclusions.items);
}

const struct table *shield_origin(const struct shield *shield, struct table *table,
                                  const struct source_table *source)
{
    struct entry *entry = &table->entry;
    uint32_t oid = source->parts.items->oid;
    note_origin(table, oid, map_get(&shield->by_oid, MAP_KEY(oid)));
    if (oid == 0 || entry->former_oid != oid)
        return NULL;
    return map_get(&table->pipeline->by_title, span_of(entry->former_title));
}

static bool has_all(const struct source_table *source, const struct strings *columns)
{
    VEC_EACH(name, *columns)
        if (source_column_named(source, *name) == NULL)
            return false;
    return true;
}

static bool is_near(const char *typed, const char *name)
{
    struct suggestion nearest = {.word = typed};
    suggestion_consider(&nearest, name);
    return nearest.best != NULL;
}

static bool may_be_meant(const struct table_override *override, const struct source_table *source)
{
    const struct table_settings *options = &override->settings;
    if (options->exclude.count + options->hash.count + options->include.count == 0)
        return is_near(override->table, source->name);
    return has_all(source, &options->exclude) && has_all(source, &options->hash) &&
           has_all(source, &options->include);
}

static const struct listed *withholding_ancestor(const struct listed *relation,
                                                 const struct settings *settings)
{
    VEC_EACH(above, relation->inherits) {
        const struct listed *found =
            settings_withhold(settings_for_table(settings, (*above)->schema, (*above)->name))
                ? *above
                : withholding_ancestor(*above, settings);
        if (found)
            return found;
    }
    return NULL;
}

static int refuse(const struct table *table, const char *why, const char *schema, const char *name,
                  struct err *err)
{
    char *other = plan_title(schema, name);
    err_set(err, ERR_CONFIG,
            "cannot replicate table %s: it %s %s, whose settings keep values out of BigQuery",
            table->title, why, other);
    free(other);
    return err_hint(err,
                    "Give it an entry of its own under overrides, or leave it out of \"tables\".");
}

static int check_exclusions(const struct shield *shield, const struct table *table, struct err *err)
{
    const struct entry *entry = &table->entry;
    if (settings_select(table->pipeline->settings, entry->schema, entry->table) !=
        SELECTED_BY_WILDCARD)
        return 0;
    VEC_EACH(pattern, shield->idle_exclusions) {
        if (!is_near(pattern_schema(*pattern), entry->schema) ||
            !is_near(pattern_table(*pattern), entry->table))
            continue;
        err_set(err, ERR_CONFIG,
                "cannot replicate table %s: \"%s\" in \"tables\" matches nothing, and may mean it",
                table->title, pattern_text(*pattern));
        return err_hint(err, "Correct or remove that pattern, or name the table in \"tables\".");
    }
    return 0;
}

int shield_check(const struct shield *shield, struct table *table,
                 const struct source_table *source, const struct table *origin, struct err *err)
{
    const struct settings *settings = table->pipeline->settings;
    const struct entry *entry = &table->entry;
    uint32_t oid = source->parts.items->oid;
    if (has_override(table))
        return 0;
    const struct listed *listed = listing_find(shield->listing, oid);
    const struct listed *ancestor = listed ? withholding_ancestor(listed, settings) : NULL;
    if (ancestor) {
        char *title = plan_title(ancestor->schema, ancestor->name);
        note_origin(table, oid, map_get(&table->pipeline->by_title, span_of(title)));
        free(title);
        return refuse(table, "inherits from", ancestor->schema, ancestor->name, err);
    }
    if (origin && shield_withholds(origin) && !goes_on_as(table, oid))
        return refuse(table, "was until lately all or part of", origin->entry.schema,
                      origin->entry.table, err);
    /* One that is being replicated already stays so when another table goes missing. */
    if (entry->plan && entry->plan->oid == oid)
        return 0;
    VEC_EACH(override, shield->unmatched)
        if (may_be_meant(*override, source))
            return refuse(table, "looks like the missing table", (*override)->schema,
                          (*override)->table, err);
    return check_exclusions(shield, table, err);
}
