/* show.c: target_show(). */
#include <unistr.h>

#include "bigquery/resource.h"
#include "bigquery/target.h"

#define LABEL_EPOCH "pgbq_epoch"

/* Comments first, then what a user wrote on the view before its query changed. */
static int describe_columns(struct bq_rest *rest, const struct plan *plan, json_t **view,
                            const json_t *before, struct err *err)
{
    json_t *patch = json_pack("{s:o*}", "schema", json_deep_copy(json_object_get(*view, "schema")));
    json_t *field;
    size_t i;
    json_array_foreach(json_object_get(json_object_get(patch, "schema"), "fields"), i, field) {
        json_t *written =
            json_object_get(rest_field(before, rest_text(field, "name", NULL)), "description");
        if (written)
            json_object_set(field, "description", written);
    }
    VEC_EACH(column, plan->columns) {
        if (plan->source == NULL || !column_is_delivered(column))
            continue;
        const char *comment = source_column_named(plan->source, column->source)->comment;
        if (comment && (field = rest_field(patch, column->name)) != NULL)
            json_object_set_new(field, "description", rest_description(comment, 1024));
    }
    json_t *schema = json_object_get(patch, "schema");
    int rc = schema && !json_equal(schema, json_object_get(*view, "schema"))
                 ? resource_amend(rest, view, patch, err)
                 : 0;
    json_decref(patch);
    return rc;
}

static json_t *diff_view(const struct target *target, const struct view *wanted,
                         const json_t *found)
{
    json_t *patch = json_object();
    target_diff_labels(target->plan, found, patch);
    if (str_equal(rest_text(found, "view", "query", NULL), wanted->sql))
        return patch;
    json_object_set_new(patch, "view",
                        json_pack("{s:s, s:b}", "query", wanted->sql, "useLegacySql", false));
    if (json_object_get(patch, "labels") == NULL)
        json_object_set_new(patch, "labels", json_object());
    resource_set_number_label(json_object_get(patch, "labels"), LABEL_EPOCH, target->epoch);
    resource_set_number_label(json_object_get(patch, "labels"), LABEL_GENERATION,
                              target->generation);
    return patch;
}

static int show_view(struct bq_rest *rest, const struct target *target, const struct view *wanted,
                     struct err *err)
{
    const struct plan *plan = target->plan;
    json_t *view, *patch = NULL;
    int rc = resource_get(rest, plan->dataset, wanted->name, &view, err);
    json_t *before = json_incref(view);
    if (rc > 0)
        rc = resource_check_owner(plan->settings, view, err);
    if (rc == 0 && resource_number_label(view, LABEL_EPOCH) > target->epoch)
        rc = err_set(err, ERR_FENCED, "another instance has taken over");
    if (rc == 0) {
        patch = diff_view(target, wanted, view);
        if (view == NULL)
            rc = resource_insert(rest, plan->settings, plan->dataset, wanted->name, patch, &view,
                                 err);
        else if (json_object_size(patch) > 0)
            rc = resource_patch(rest, &view, patch, err);
    }
    if (rc == 0)
        rc = resource_keep(rest, &view, err);
    if (rc == 0 && !wanted->is_part)
        rc = describe_columns(rest, plan, &view, before, err);
    json_decref(patch);
    json_decref(before);
    json_decref(view);
    if (rc != 0 && err->kind == ERR_CONFLICT)
        err->kind = ERR_TRANSIENT;
    return rc != 0 ? err_wrap(err, "view %s.%s", plan->dataset, wanted->name) : 0;
}

static int check_length(const struct view *view, struct err *err)
{
    size_t length = u8_mbsnlen((const uint8_t *)view->sql, strlen(view->sql));
    if (length <= LONGEST_VIEW)
        return 0;
    err_set(err, ERR_CONFIG,
            "it has too many columns: view %s would be %zu%% of the longest that "
            "BigQuery allows",
            view->name, (length * 100 + LONGEST_VIEW - 1) / LONGEST_VIEW);
    return err_hint(err, "Leave some out with \"exclude\", or shorten them with \"rename\".");
}

int target_show(struct bq_rest *rest, const struct target *target, const struct views *views,
                struct err *err)
{
    VEC_EACH(view, *views)
        if (check_length(view, err) != 0)
            return -1;
    if (target_complete(rest, target, err) != 0)
        return -1;
    for (int parts = 1; parts >= 0; parts--)
        VEC_EACH(view, *views)
            if (view->is_part == parts && show_view(rest, target, view, err) != 0)
                return -1;
    return 0;
}
