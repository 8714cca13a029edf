#include "test_http_server.h"

#include "bigquery/credentials.h"
#include "bigquery/rest.h"

#define FAILURE(reason) "{'error':{'message':'m','errors':[{'reason':'" reason "'}]}}"
#define JOB "'jobReference':{'jobId':'j1','location':'asia-south1'}"

static struct settings settings = {.references = 1, .project = "a.test:p", .name = "Shop 1"};
static struct credentials *credentials;
static struct bq_rest *rest;
static struct buf rows;
static struct err err;

static int on_row(void *context, const char *const *cells, size_t count, struct err *failure)
{
    (void)context, (void)failure;
    for (size_t i = 0; i < count; i++)
        buf_printf(&rows, "%s%c", cells[i] ? cells[i] : "NULL", i + 1 < count ? ',' : ';');
    return 0;
}

static const struct bq_query plain_query = {.sql = "SELECT 1", .on_row = on_row};

static int set_up(void **state)
{
    (void)state;
    web_start();
    settings.rest_endpoint = settings.grpc_endpoint = web.url;
    credentials = credentials_new(&settings, &err);
    rest = bq_rest_new(&settings, credentials, &web.unanswered);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    bq_rest_free(rest);
    credentials_free(credentials);
    buf_free(&rows);
    web_stop();
    return 0;
}

static void names_are_escaped_and_passing_failures_retried(void **state)
{
    (void)state;
    web_reply_raw("");
    web_reply(502, "<html>");
    web_reply(403, FAILURE("rateLimitExceeded"));
    web_reply(200, "");
    web_reply(200, "{'etag':'e'}");
    json_t *reply;
    struct bq_request request = {"GET", "d", "a/é?", ":getIamPolicy", NULL, NULL};
    assert_int_equal(bq_rest_call(rest, &request, &reply, &err), 0);
    assert_string_equal(json_string_value(json_object_get(reply, "etag")), "e");
    json_decref(reply);
    assert_contains(
        web.requests[4],
        "/bigquery/v2/projects/a.test%3Ap/datasets/d/tables/a%2F%C3%A9%3F:getIamPolicy ");
    assert_null(strstr(web.requests[4], "Authorization"));
}

static void a_refused_token_gets_one_more_try(void **state)
{
    (void)state;
    for (int i = 0; i < 3; i++)
        web_reply(401, "");
    assert_int_equal(bq_rest_call(rest, &(struct bq_request){.method = "GET"}, NULL, &err), -1);
    assert_int_equal(err.kind, ERR_DENIED);
    assert_int_equal(web.request_count, 2);
}

static void a_query_is_polled_and_paged(void **state)
{
    (void)state;
    web_reply(200, "{'jobComplete':false," JOB "}");
    web_reply(200,
              "{'jobComplete':true,'totalRows':'2','totalBytesProcessed':'7','pageToken':'a+=',"
              "'errors':[{'reason':'warning'}],'rows':[{'f':[{'v':'1'},{'v':null}]}]}");
    web_reply(200, "{'jobComplete':true,'rows':[{'f':[{'v':''},{'v':[{'v':'x'}]}]}]}");
    int64_t billed = 10;
    struct bq_query query = plain_query;
    query.bytes_billed = &billed;
    query.max_bytes_billed = 99;
    assert_int_equal(bq_query_run(rest, &query, &err), 0);
    assert_string_equal(buf_str(&rows), "1,NULL;,[{\"v\":\"x\"}];");
    assert_int_equal(billed, 17);
    assert_contains(web.requests[0], "\"useLegacySql\":false");
    assert_contains(web.requests[0], "\"maximumBytesBilled\":\"99\"");
    assert_contains(web.requests[0], "\"pgbq_pipeline\":\"shop_1\"");
    assert_contains(web.requests[2], "/queries/j1?");
    assert_contains(web.requests[2],
                    "useInt64Timestamp=true&location=asia-south1&pageToken=a%2B%3D");
}

static void only_a_failed_job_gets_a_new_request_id(void **state)
{
    (void)state;
    web_reply(503, FAILURE("backendError"));
    web_reply(400, FAILURE("jobBackendError"));
    web_reply(200, "{'jobComplete':true}");
    assert_int_equal(bq_query_run(rest, &plain_query, &err), 0);
    assert_contains(web.requests[0], "requestId");
    assert_string_equal(web.requests[0], web.requests[1]);
    assert_string_not_equal(web.requests[1], web.requests[2]);
}

static void a_short_result_is_a_failure(void **state)
{
    (void)state;
    web_reply(200, "{'jobComplete':true,'totalRows':'2','rows':[{'f':[{'v':'1'}]}]}");
    assert_int_equal(bq_query_run(rest, &plain_query, &err), -1);
    assert_contains(err.message, "1 of 2 rows");
}

static void rows_are_never_delivered_twice(void **state)
{
    (void)state;
    web_reply(200, "{'jobComplete':true," JOB ",'pageToken':'t','rows':[{'f':[{'v':'1'}]}]}");
    web_reply(400, FAILURE("jobInternalError"));
    assert_int_equal(bq_query_run(rest, &plain_query, &err), -1);
    assert_int_equal(err.kind, ERR_TRANSIENT);
    assert_string_equal(buf_str(&rows), "1;");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(names_are_escaped_and_passing_failures_retried),
        TEST(a_refused_token_gets_one_more_try),
        TEST(a_query_is_polled_and_paged),
        TEST(only_a_failed_job_gets_a_new_request_id),
        TEST(a_short_result_is_a_failure),
        TEST(rows_are_never_delivered_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
