/* query.c: one query, from jobs.query to its last page. */
#include <ctype.h>
#include <openssl/rand.h>
#include <strings.h>

#include "base/clock.h"
#include "bigquery/rest_private.h"
#include "net/url.h"

/* Parsed JSON is many times the size of its text, so pages are kept short. */
#define PAGE_ROWS 1000
#define WAIT_MS 10000
#define MAX_LABEL 63

struct run {
    struct bq_rest *rest;
    const struct bq_query *query;
    bool reads_rows;
    char *job;
    char *location;
    int64_t rows;
    enum rest_verdict verdict;
};

static const char *member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static bool reads_rows(const char *sql)
{
    static const char *const definitions[] = {"ALTER ", "CREATE ", "DROP ", "TRUNCATE "};
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        if (strncasecmp(sql, definitions[i], strlen(definitions[i])) == 0)
            return strcasestr(sql, "SELECT") != NULL;
    return true;
}

static void add_label(json_t *labels, const char *key, const char *text)
{
    if (text == NULL)
        return;
    char *value = str_ndup(text, MAX_LABEL);
    for (char *at = value; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? (char)tolower((unsigned char)*at) : '_';
    json_object_set_new(labels, key, json_string(value));
    free(value);
}

/* The request's id makes a repeat after a lost reply run the statement only once. */
static int fill_request(const struct run *run, json_t *body, struct err *err)
{
    const struct bq_query *query = run->query;
    unsigned char random[16];
    if (RAND_bytes(random, sizeof random) != 1)
        return err_set(err, ERR_TRANSIENT, "could not get random bytes");
    struct buf id = {0};
    buf_add_hex(&id, random, sizeof random);
    json_object_set_new(body, "requestId", json_string(buf_str(&id)));
    buf_free(&id);

    if (json_object_set_new(body, "query", json_string(query->sql)) != 0)
        return err_set(err, ERR_FAILED, "cannot send a query that is not UTF-8");
    if (query->location)
        json_object_set_new(body, "location", json_string(query->location));
    if (query->max_bytes_billed > 0)
        json_object_set_new(body, "maximumBytesBilled",
                            json_sprintf("%lld", (long long)query->max_bytes_billed));
    json_t *labels = json_object();
    add_label(labels, "pgbq_pipeline", run->rest->settings->name);
    add_label(labels, "pgbq_purpose", query->purpose);
    json_object_set_new(body, "labels", labels);
    return 0;
}

static int start_job(struct run *run, json_t **page, struct err *err)
{
    json_t *body =
        json_pack("{sb sb si si s{sb}}", "useLegacySql", 0, "useQueryCache", 0, "timeoutMs",
                  WAIT_MS, "maxResults", PAGE_ROWS, "formatOptions", "useInt64Timestamp", 1);
    struct bq_request request = {.method = "POST", .suffix = "/queries", .body = body};
    int rc = fill_request(run, body, err);
    if (rc == 0)
        rc = rest_exchange(run->rest, &request, run->reads_rows, page, &run->verdict, err);
    json_decref(body);
    const json_t *job = json_object_get(*page, "jobReference");
    str_set(&run->job, member(job, "jobId"));
    str_set(&run->location,
            member(job, "location") ? member(job, "location") : run->query->location);
    return rc;
}

/* Replaces *page with the next, or with a later look at a job that was still running. */
static int turn_page(struct run *run, json_t **page, struct err *err)
{
    if (run->job == NULL)
        return err_set(err, ERR_TRANSIENT, "could not follow a query: BigQuery named no job");
    struct buf suffix = {0};
    buf_add_str(&suffix, "/queries/");
    url_add_escaped(&suffix, run->job, "");
    buf_printf(&suffix, "?timeoutMs=%d&maxResults=%d&formatOptions.useInt64Timestamp=true", WAIT_MS,
               PAGE_ROWS);
    if (run->location)
        url_add_field(&suffix, "location", run->location);
    if (member(*page, "pageToken"))
        url_add_field(&suffix, "pageToken", member(*page, "pageToken"));
    json_decref(*page);
    struct bq_request request = {.method = "GET", .suffix = buf_str(&suffix)};
    int rc = rest_exchange(run->rest, &request, run->reads_rows, page, &run->verdict, err);
    buf_free(&suffix);
    return rc;
}

static int deliver_row(struct run *run, const json_t *row, struct err *err)
{
    const json_t *fields = json_object_get(row, "f");
    size_t count = json_array_size(fields);
    const char **cells = MEM_ARRAY(const char *, count);
    struct strings nested = {0};
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_object_get(json_array_get(fields, i), "v");
        if (json_is_string(value))
            cells[i] = json_string_value(value);
        else if (value && !json_is_null(value))
            cells[i] = *VEC_ADD(nested) = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    }
    run->rows++;
    int rc = run->query->on_row(run->query->context, cells, count, err);
    strings_free(&nested);
    free(cells);
    return rc;
}

static int64_t number(const json_t *object, const char *name)
{
    const char *text = member(object, name);
    return text ? strtoll(text, NULL, 10) : 0;
}

static int read_pages(struct run *run, json_t **page, struct err *err)
{
    int64_t total = number(*page, "totalRows");
    for (;;) {
        const json_t *rows = json_object_get(*page, "rows");
        for (size_t i = 0; i < json_array_size(rows); i++)
            if (deliver_row(run, json_array_get(rows, i), err) != 0)
                return -1;
        const char *token = member(*page, "pageToken");
        if (token == NULL || *token == '\0')
            break;
        if (turn_page(run, page, err) != 0)
            return -1;
    }
    if (run->rows < total)
        return err_set(err, ERR_TRANSIENT,
                       "could not read a query's result: %lld of %lld rows came",
                       (long long)run->rows, (long long)total);
    return 0;
}

/* On success *page is the first page of the result. */
static int run_job(struct run *run, json_t **page, struct err *err)
{
    run->verdict = REST_GIVE_UP;
    int rc = start_job(run, page, err);
    for (unsigned n = 0; rc == 0 && !json_is_true(json_object_get(*page, "jobComplete")); n++) {
        /* The server does the waiting; this only keeps one that does not from being flooded. */
        rc = cancel_sleep(run->rest->cancel, clock_backoff(n, SECOND / 2), err);
        if (rc == 0)
            rc = turn_page(run, page, err);
    }
    return rc;
}

int bq_query_run(struct bq_rest *rest, const struct bq_query *query, struct err *err)
{
    struct run run = {.rest = rest, .query = query, .reads_rows = reads_rows(query->sql)};
    struct patience patience = {.began = clock_steady()};
    json_t *page = NULL;
    int rc;
    do
        rc = run_job(&run, &page, err);
    while (rc != 0 && err->kind == ERR_TRANSIENT && run.verdict == REST_NEW_JOB &&
           rest_back_off(rest, &patience, run.verdict, err));

    /* Only the reply to jobs.query tells what was billed. */
    if (rc == 0 && query->bytes_billed)
        *query->bytes_billed += number(
            page, member(page, "totalBytesBilled") ? "totalBytesBilled" : "totalBytesProcessed");
    if (rc == 0 && query->on_row)
        rc = read_pages(&run, &page, err);
    json_decref(page);
    free(run.job);
    free(run.location);
    return rc;
}
