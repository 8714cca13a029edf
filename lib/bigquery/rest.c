#include "base/clock.h"
#include "base/units.h"
#include "bigquery/rest_private.h"
#include "net/http.h"
#include "net/url.h"

#define TIMEOUT MINUTE
#define MAX_REPLY (128 * MIB)
#define RETRY_FOR (10 * SECOND)
/* Rate limits count over ten seconds, and other callers compete for the next ten. */
#define RETRY_THROTTLED_FOR MINUTE
#define LONGEST_WAIT (4 * SECOND)

struct exchange {
    struct bq_rest *rest;
    const struct bq_request *request;
    bool reads_rows;
    char *url;
    char *body;
    unsigned token_serial;
    enum rest_verdict verdict;
};

struct bq_rest *bq_rest_new(struct settings *settings, struct credentials *credentials,
                            const struct cancel *cancel)
{
    struct bq_rest *rest = MEM_NEW(struct bq_rest);
    *rest = (struct bq_rest){settings_ref(settings), credentials, cancel,
                             http_new(settings->ca_file, cancel)};
    return rest;
}

void bq_rest_free(struct bq_rest *rest)
{
    if (rest == NULL)
        return;
    http_free(rest->http);
    settings_unref(rest->settings);
    free(rest);
}

static char *make_url(const struct bq_rest *rest, const struct bq_request *request)
{
    struct buf url = {0};
    buf_printf(&url, "%s/bigquery/v2/projects/", rest->settings->rest_endpoint);
    url_add_escaped(&url, rest->settings->project, "");
    if (request->dataset) {
        buf_add_str(&url, "/datasets/");
        url_add_escaped(&url, request->dataset, "");
    }
    if (request->table) {
        buf_add_str(&url, "/tables/");
        url_add_escaped(&url, request->table, "");
    }
    if (request->suffix)
        buf_add_str(&url, request->suffix);
    return buf_take(&url);
}

static int add_headers(struct exchange *exchange, struct http_request *request, struct err *err)
{
    struct credentials *credentials = exchange->rest->credentials;
    struct buf authorization = {0};
    /* Another thread can find the token refused between these two steps. */
    do {
        if (credentials_refresh(credentials, exchange->rest->cancel, err) != 0)
            return -1;
        exchange->token_serial = credentials_serial(credentials);
    } while (!credentials_authorization(credentials, &authorization));
    if (authorization.len > 0)
        http_add_header(request, "Authorization", buf_str(&authorization));
    buf_wipe(&authorization);
    if (credentials_quota_project(credentials))
        http_add_header(request, "X-Goog-User-Project", credentials_quota_project(credentials));
    if (exchange->request->if_match)
        http_add_header(request, "If-Match", exchange->request->if_match);
    if (exchange->body)
        http_add_header(request, "Content-Type", "application/json");
    return 0;
}

static int read_reply(struct exchange *exchange, const struct http_reply *reply, json_t **result,
                      struct err *err)
{
    struct span body = buf_span(&reply->body);
    bool bare = reply->status == 204 || str_equal(exchange->request->method, "DELETE");
    json_t *parsed = body.len == 0 && bare ? json_object()
                                           : json_loadb(body.data, body.len, JSON_ALLOW_NUL, NULL);
    if (reply->status / 100 != 2) {
        struct rest_failure failure = {reply->status, parsed, exchange->reads_rows,
                                       credentials_account(exchange->rest->credentials)};
        exchange->verdict = classify_rest(&failure, err);
    } else if (!json_is_object(parsed)) {
        exchange->verdict = REST_RETRY;
        err_set(err, ERR_TRANSIENT, "could not read BigQuery's reply: it is not a JSON object");
        err_hint(err, "If this lasts, check rest_endpoint.");
    } else {
        *result = parsed;
        return 0;
    }
    json_decref(parsed);
    return -1;
}

static int attempt(struct exchange *exchange, json_t **result, struct err *err)
{
    struct http_request request = {.method = exchange->request->method,
                                   .url = exchange->url,
                                   .timeout = TIMEOUT,
                                   .max_reply = MAX_REPLY};
    if (exchange->body)
        request.body = span_of(exchange->body);
    struct http_reply reply = {0};
    int rc = add_headers(exchange, &request, err);
    if (rc == 0)
        rc = http_send(exchange->rest->http, &request, &reply, err);
    if (rc == 0)
        rc = read_reply(exchange, &reply, result, err);
    else
        exchange->verdict = err->kind == ERR_TRANSIENT ? REST_RETRY : REST_GIVE_UP;
    buf_free(&reply.body);
    strings_free(&request.headers);
    return rc;
}

bool rest_back_off(struct bq_rest *rest, struct patience *patience, enum rest_verdict verdict,
                   struct err *err)
{
    int64_t limit = verdict == REST_RETRY ? RETRY_FOR : RETRY_THROTTLED_FOR;
    int64_t wait = clock_backoff(patience->attempts, LONGEST_WAIT);
    if (patience->attempts++ > 0 && clock_steady() + wait > patience->began + limit)
        return false;
    log_debug("%s; trying again in %s", err->message, units_duration(wait).text);
    return cancel_sleep(rest->cancel, wait, err) == 0;
}

static int persist(struct exchange *exchange, json_t **result, struct err *err)
{
    struct credentials *credentials = exchange->rest->credentials;
    struct patience patience = {.began = clock_steady()};
    bool token_was_renewed = false;
    while (attempt(exchange, result, err) != 0) {
        enum rest_verdict verdict = exchange->verdict;
        if (verdict == REST_NEW_TOKEN && !token_was_renewed) {
            token_was_renewed = true;
            if (credentials_serial(credentials) == exchange->token_serial)
                credentials_invalidate(credentials);
        } else if ((verdict != REST_RETRY && verdict != REST_THROTTLED) ||
                   !rest_back_off(exchange->rest, &patience, verdict, err)) {
            return -1;
        }
    }
    return 0;
}

int rest_exchange(struct bq_rest *rest, const struct bq_request *request, bool reads_rows,
                  json_t **reply, enum rest_verdict *verdict, struct err *err)
{
    struct exchange exchange = {.rest = rest, .request = request, .reads_rows = reads_rows};
    exchange.url = make_url(rest, request);
    if (request->body)
        exchange.body = json_dumps(request->body, JSON_COMPACT);
    else if (str_equal(request->method, "POST"))
        exchange.body = str_dup("{}");
    *reply = NULL;
    int rc = persist(&exchange, reply, err);
    *verdict = exchange.verdict;
    free(exchange.body);
    free(exchange.url);
    return rc;
}

int bq_rest_call(struct bq_rest *rest, const struct bq_request *request, json_t **reply,
                 struct err *err)
{
    json_t *result;
    enum rest_verdict verdict;
    int rc = rest_exchange(rest, request, false, &result, &verdict, err);
    if (reply)
        *reply = result;
    else
        json_decref(result);
    return rc;
}
