#include "inspect/preview.h"

#include "base/clock.h"
#include "postgres/wal.h"

/* A migration's lock is usually gone within this. */
#define LOCK_PATIENCE (2 * SECOND)

void preview_init(struct preview *preview, struct settings *settings, const struct cancel *cancel)
{
    *preview = (struct preview){
        .settings = settings,
        .cancel = cancel,
        .pg = {.settings = settings, .cancel = cancel, .purpose = PG_READER},
    };
}

void preview_free(struct preview *preview)
{
    VEC_EACH(table, preview->tables) {
        free(table->title);
        free(table->problem);
        plan_unref(table->plan);
        plan_step_free(&table->step);
    }
    free(preview->tables.items);
    survey_free(&preview->survey);
    state_free(&preview->state);
    if (preview->rest)
        bq_rest_free(preview->rest);
    if (preview->credentials)
        credentials_free(preview->credentials);
    lookout_stop(preview->lookout);
    pg_close(&preview->pg);
    pg_server_free(&preview->server);
}

int preview_connect(struct preview *preview, struct err *err)
{
    preview->pg.timeout = preview->settings->source_timeout;
    int rc = pg_describe_server(&preview->pg, &preview->server, err);
    preview->pg.timeout = 0;
    if (rc != 0)
        return -1;
    preview->pg.server = &preview->server;
    preview->lookout = lookout_give_way(&preview->pg);
    return 0;
}

int preview_sign_in(struct preview *preview, struct err *err)
{
    preview->credentials = credentials_new(preview->settings, err);
    if (preview->credentials == NULL ||
        credentials_refresh(preview->credentials, preview->cancel, err) != 0)
        return -1;
    preview->rest = bq_rest_new(preview->settings, preview->credentials, preview->cancel);
    return 0;
}

static bool met_a_lock(const struct survey *survey)
{
    VEC_EACH(table, survey->tables)
        if (table->problem && table->problem->kind == ERR_TRANSIENT)
            return true;
    return false;
}

static int survey_patiently(struct preview *preview, struct err *err)
{
    struct survey_request request = {.horizon = preview->state.header.horizon};
    int64_t deadline = clock_steady() + LOCK_PATIENCE;
    for (unsigned attempt = 0;; attempt++) {
        int rc = survey_read(&preview->pg, &request, &preview->survey, err);
        bool may_pass = rc == 0 ? met_a_lock(&preview->survey) : err->kind == ERR_TRANSIENT;
        if (!may_pass || clock_steady() > deadline)
            return rc;
        survey_free(&preview->survey);
        if (cancel_sleep(preview->cancel, clock_backoff(attempt, SECOND), err) != 0)
            return -1;
    }
}

static void add_tables(struct preview *preview, struct names *names)
{
    struct map entries = {0};
    VEC_EACH(entry, preview->state.entries) {
        char *title = plan_title(entry->schema, entry->table);
        map_put(&entries, span_of(title), entry);
        free(title);
        if (entry->plan)
            names_take_plan(names, entry->plan);
    }
    VEC_EACH(surveyed, preview->survey.tables) {
        struct preview_table *table = VEC_ADD(preview->tables);
        table->surveyed = surveyed;
        table->title = plan_title(surveyed->schema, surveyed->name);
        table->entry = map_get(&entries, span_of(table->title));
        table->passed_over =
            surveyed->source && survey_passes_over(preview->settings, surveyed->source);
        if (!table->passed_over)
            names_reserve(names, preview->settings, surveyed->schema, surveyed->name);
    }
    map_free(&entries, NULL);
}

static void plan_table(struct preview_table *table, struct plan_request request)
{
    struct err problem;
    if (table->surveyed->problem) {
        problem = *table->surveyed->problem;
    } else {
        request.source = table->surveyed->source;
        request.previous = table->entry ? table->entry->plan : NULL;
        request.adopt = table->entry && table->entry->adopt;
        table->plan = planner_plan(&request, &table->step, &problem);
    }
    if (table->plan == NULL) {
        table->problem = MEM_NEW(struct err);
        *table->problem = problem;
    }
}

int preview_plan(struct preview *preview, struct err *err)
{
    struct moment now;
    if (survey_patiently(preview, err) != 0 || wal_now(&preview->pg, &now, err) != 0)
        return -1;
    struct names names = {0};
    struct plan_request request = {
        .settings = preview->settings,
        .names = &names,
        .catalog_lsn = now.lsn,
        .stored_lsn = preview->state.header.stored.lsn,
        .assume_published = preview->settings->publication == NULL,
    };
    add_tables(preview, &names);
    VEC_EACH(table, preview->tables)
        if (!table->passed_over)
            plan_table(table, request);
    names_free(&names);
    return 0;
}

int preview_read(struct preview *preview, struct err *err)
{
    if (preview_connect(preview, err) != 0 || preview_sign_in(preview, err) != 0 ||
        store_read(preview->rest, preview->settings, &preview->state, err) != 0)
        return -1;
    return preview_plan(preview, err);
}

const struct preview_table *preview_find(const struct preview *preview, const char *title)
{
    VEC_EACH(table, preview->tables)
        if (str_equal(table->title, title))
            return table;
    return NULL;
}
