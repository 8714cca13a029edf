#include "test_grpc_server.h"

#include "net/grpc_private.h"

#define BYTES(text) ((struct span){text, sizeof(text) - 1})

struct owner {
    struct grpc_call *call;
    struct buf messages; /* each followed by ";" */
    char *loan;          /* freed at the first reply */
    bool frees_client;
    bool draining;
    bool closed;
    enum grpc_code code;
    bool local;
    char *text;
    struct buf details;
};

static struct grpc_client *client;
static struct owner owners[1000];

static void on_message(void *context, struct span message)
{
    struct owner *owner = context;
    buf_printf(&owner->messages, "%.*s;", (int)message.len, message.data);
    if (owner->loan)
        explicit_bzero(owner->loan, strlen(owner->loan));
    str_set(&owner->loan, NULL);
    if (owner->frees_client) {
        grpc_client_free(client);
        client = NULL;
    }
}

static void on_close(void *context, const struct grpc_status *status)
{
    struct owner *owner = context;
    assert_false(owner->closed);
    owner->closed = true;
    owner->code = status->code;
    owner->local = status->cause != NULL;
    owner->text = str_dup(status->message);
    buf_add(&owner->details, status->details.data, status->details.len);
}

static void on_draining(void *context)
{
    ((struct owner *)context)->draining = true;
}

static struct grpc_call *start(size_t i)
{
    static const struct grpc_handlers handlers = {on_message, on_close, on_draining};
    owners[i].call = grpc_call_start(client, "/Service/Method", &(struct grpc_header){"x-a", "b"},
                                     1, &handlers, &owners[i]);
    return owners[i].call;
}

/* Starts a call and waits for the server to see it. */
static struct stream *open_call(size_t i)
{
    size_t before = server.stream_count;
    start(i);
    RUN_UNTIL(server.stream_count > before);
    return &server.streams[before];
}

static char *filled(size_t len)
{
    return memset(mem_zalloc(len + 1), 'x', len);
}

static int set_up(void **state)
{
    (void)state;
    struct err err;
    server_start();
    client = grpc_client_new(&loop, server.endpoint, NULL, &err);
    return client == NULL;
}

static int tear_down(void **state)
{
    (void)state;
    grpc_client_free(client);
    int rc = server_stop();
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        buf_free(&owners[i].messages);
        buf_free(&owners[i].details);
        free(owners[i].text);
        free(owners[i].loan);
    }
    memset(owners, 0, sizeof owners);
    return rc;
}

static void messages_go_both_ways(void **state)
{
    (void)state;
    struct grpc_call *call = start(0);
    grpc_call_send(call, span_of("he"), span_of("llo"));
    grpc_call_send(call, span_of(""), span_of(""));
    grpc_call_finish(call);
    struct stream *stream = &server.streams[0];
    RUN_UNTIL(stream->half_closed);
    assert_true(span_equal(buf_span(&stream->received), BYTES("\0\0\0\0\5hello\0\0\0\0\0")));
    assert_non_null(strstr(buf_str(&stream->headers), ":path: /Service/Method\n"));
    assert_non_null(strstr(buf_str(&stream->headers), "te: trailers\n"));
    assert_non_null(strstr(buf_str(&stream->headers), "x-a: b\n"));

    stream_send(stream, BYTES("\0\0\0\0\3one\0\0\0"), NULL);
    RUN_UNTIL(owners[0].messages.len > 0);
    stream_send(stream, BYTES("\0\3two"), "0");
    RUN_UNTIL(owners[0].closed);
    assert_string_equal(buf_str(&owners[0].messages), "one;two;");
    assert_int_equal(owners[0].code, GRPC_OK);
}

static void a_status_in_the_first_headers_ends_an_upload(void **state)
{
    (void)state;
    struct stream *stream = open_call(0);
    owners[0].loan = filled(MIB);
    grpc_call_send(owners[0].call, span_of(""), span_of(owners[0].loan));
    nghttp2_nv headers[] = {field(":status", "200"), field("content-type", "application/grpc"),
                            field("grpc-status", "5"), field("grpc-message", "caf%C3%A9 100%"),
                            field("grpc-status-details-bin", "YWJjZA")};
    stream_refuse(stream, headers, COUNT_OF(headers));
    RUN_UNTIL(owners[0].closed);
    str_set(&owners[0].loan, NULL);
    RUN_UNTIL(stream->closed);
    assert_int_equal(owners[0].code, GRPC_NOT_FOUND);
    assert_false(owners[0].local);
    assert_string_equal(owners[0].text, "café 100%");
    assert_string_equal(buf_str(&owners[0].details), "abcd");
}

static void an_early_reply_ends_the_loan_of_the_body(void **state)
{
    (void)state;
    struct stream *stream = open_call(0);
    owners[0].loan = filled(4 * MIB);
    grpc_call_send(owners[0].call, span_of(""), span_of(owners[0].loan));
    grpc_call_send(owners[0].call, span_of(""), span_of("next"));
    stream_reply(stream, span_of("early"), NULL);
    RUN_UNTIL(owners[0].loan == NULL);
    assert_true(stream->received.len < 4 * MIB);
    RUN_UNTIL(stream->received.len == 4 * MIB + 14);
    assert_int_equal(strspn(buf_str(&stream->received) + 5, "x"), 4 * MIB);
    assert_string_equal(stream->received.data + 4 * MIB + 10, "next");
}

static void a_cancelled_call_is_reset_and_silent(void **state)
{
    (void)state;
    grpc_call_cancel(start(2));
    struct stream *stream = open_call(0);
    char *body = filled(4 * MIB);
    grpc_call_send(owners[0].call, span_of(""), span_of(body));
    RUN_UNTIL(stream->received.len > 0);
    stream_reply(stream, span_of("late"), NULL);
    grpc_call_cancel(owners[0].call);
    free(body);
    RUN_UNTIL(stream->closed);
    assert_false(stream->half_closed || owners[0].closed || owners[2].closed);
    assert_int_equal(owners[0].messages.len, 0);
    assert_ptr_equal(open_call(1)->peer, stream->peer);
}

static void a_call_that_is_left_ends_gracefully(void **state)
{
    (void)state;
    struct stream *stream = open_call(0);
    grpc_call_leave(owners[0].call);
    RUN_UNTIL(stream->half_closed);
    stream_send(stream, span_of(""), "0");
    open_call(1);
    assert_false(owners[0].closed);
}

static void a_held_call_waits_for_its_last_header(void **state)
{
    (void)state;
    grpc_call_hold(start(0));
    assert_null(strstr(buf_str(&open_call(1)->headers), "authorization"));
    assert_int_equal(server.stream_count, 1);
    grpc_call_release(owners[0].call, &(struct grpc_header){"authorization", "Bearer t"});
    RUN_UNTIL(server.stream_count == 2);
    assert_non_null(strstr(buf_str(&server.streams[1].headers), "authorization: Bearer t\n"));
}

static void the_stream_limit_opens_more_connections(void **state)
{
    (void)state;
    for (size_t i = 0; i < 1000; i++)
        start(i);
    RUN_UNTIL(server.stream_count == 1000);
    assert_int_equal(server.peer_count, 10);
}

static void bulk_calls_spread_over_a_few_connections(void **state)
{
    (void)state;
    owners[999].loan = filled(100 * KIB);
    for (size_t i = 0; i < 20; i++)
        grpc_call_send(start(i), span_of(""), span_of(owners[999].loan));
    RUN_UNTIL(server.stream_count == 20);
    assert_int_equal(server.peer_count, 8);
}

static void bulk_calls_share_when_no_more_connections_open(void **state)
{
    (void)state;
    open_call(0);
    server_stop_listening();
    owners[999].loan = filled(100 * KIB);
    for (size_t i = 1; i < 4; i++)
        grpc_call_send(start(i), span_of(""), span_of(owners[999].loan));
    RUN_UNTIL(server.stream_count == 4);
    assert_false(owners[3].closed);
}

static void goaway_lets_calls_finish_and_moves_new_ones(void **state)
{
    (void)state;
    struct stream *old = open_call(0);
    nghttp2_submit_goaway(old->peer->session, 0, old->id, NGHTTP2_NO_ERROR, NULL, 0);
    peer_flush(old->peer);
    RUN_UNTIL(owners[0].draining);
    assert_ptr_not_equal(open_call(1)->peer, old->peer);
    stream_reply(old, span_of("last"), "0");
    RUN_UNTIL(old->peer->closed);
    assert_true(owners[0].closed && owners[0].code == GRPC_OK);
    assert_string_equal(buf_str(&owners[0].messages), "last;");
}

static void replies_come_before_a_lost_connection(void **state)
{
    (void)state;
    struct stream *stream = open_call(0);
    stream_reply(stream, span_of("stored"), NULL);
    peer_close(stream->peer);
    RUN_UNTIL(owners[0].closed);
    assert_string_equal(buf_str(&owners[0].messages), "stored;");
    assert_true(owners[0].code == GRPC_UNAVAILABLE && owners[0].local);
    assert_non_null(strstr(owners[0].text, "lost the connection to localhost:"));
    assert_ptr_not_equal(open_call(1)->peer, stream->peer);
}

static void a_failure_to_connect_comes_later(void **state)
{
    (void)state;
    server_stop_listening();
    start(0);
    assert_false(owners[0].closed);
    RUN_UNTIL(owners[0].closed);
    assert_int_equal(owners[0].code, GRPC_UNAVAILABLE);
    assert_non_null(strstr(owners[0].text, "could not reach localhost:"));
}

static void a_server_that_takes_no_calls_is_not_dialled_for_ever(void **state)
{
    (void)state;
    server.stream_limit = 0;
    start(0);
    RUN_UNTIL(owners[0].closed);
    assert_non_null(strstr(owners[0].text, "takes no calls"));
    assert_int_equal(server.peer_count, 1);
}

static void a_time_out_drops_a_dead_connection(void **state)
{
    (void)state;
    struct peer *dead = open_call(0)->peer;
    open_call(1);
    dead->deaf = true;
    grpc_call_expire(owners[0].call);
    assert_ptr_not_equal(open_call(2)->peer, dead);
    RUN_UNTIL(owners[1].closed && dead->closed);
    assert_non_null(strstr(owners[1].text, "no answer to a ping"));
    assert_false(owners[0].closed || owners[2].closed);
}

static void a_time_out_keeps_a_live_connection(void **state)
{
    (void)state;
    struct stream *slow = open_call(0);
    struct stream *other = open_call(1);
    grpc_call_expire(owners[0].call);
    RUN_UNTIL(slow->closed);
    stream_reply(other, span_of("fine"), NULL);
    RUN_UNTIL(owners[1].messages.len > 0);
    assert_ptr_equal(open_call(2)->peer, slow->peer);
}

static void bad_framing_ends_only_its_call(void **state)
{
    (void)state;
    stream_send(open_call(0), BYTES("\0\x7f\0\0\0"), NULL);
    stream_send(open_call(1), BYTES("\1\0\0\0\1x"), NULL);
    stream_send(open_call(2), BYTES("\0\0\0\0\5abc"), "0");
    nghttp2_nv gateway = field(":status", "502");
    stream_refuse(open_call(3), &gateway, 1);
    static const char *const causes[] = {"larger than", "compressed", "middle", "HTTP 502"};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        RUN_UNTIL(owners[i].closed && server.streams[i].closed);
        assert_int_equal(owners[i].code, GRPC_UNAVAILABLE);
        assert_non_null(strstr(owners[i].text, causes[i]));
        assert_int_equal(owners[i].messages.len, 0);
    }
    assert_int_equal(server.peer_count, 1);
}

static void a_callback_may_free_the_client(void **state)
{
    (void)state;
    struct stream *first = open_call(0);
    struct stream *second = open_call(1);
    owners[0].frees_client = true;
    stream_send(first, BYTES("\0\0\0\0\1a\0\0\0\0\1b"), "0");
    stream_reply(second, span_of("c"), "0");
    RUN_UNTIL(first->peer->closed);
    assert_string_equal(buf_str(&owners[0].messages), "a;");
    assert_false(owners[0].closed || owners[1].closed || owners[1].messages.len > 0);
}

static void the_client_may_go_while_it_connects(void **state)
{
    (void)state;
    for (int turns = 0; turns < 4; turns++) {
        start(0);
        for (int i = 0; i < turns; i++)
            uv_run(&loop, UV_RUN_NOWAIT);
        grpc_client_free(client);
        struct err err;
        client = grpc_client_new(&loop, server.endpoint, NULL, &err);
    }
    open_call(1);
    assert_false(owners[0].closed);
}

/* Stands in for the wait, which is minutes long. */
static void tick_after_silence(int64_t silence)
{
    struct grpc_channel *channel = client->channels;
    channel->heard_at = clock_steady() - silence;
    channel->timer.timer_cb(&channel->timer);
}

static void a_call_that_the_server_never_ends_is_reset_and_its_connection_closed(void **state)
{
    (void)state;
    struct stream *stream = open_call(0);
    grpc_call_leave(owners[0].call);
    RUN_UNTIL(stream->half_closed);
    tick_after_silence(0);
    RUN_UNTIL(stream->closed);
    assert_false(stream->peer->closed);
    tick_after_silence(MINUTE);
    RUN_UNTIL(stream->peer->closed);
    assert_ptr_not_equal(open_call(1)->peer, stream->peer);
}

static void a_long_silence_is_probed(void **state)
{
    (void)state;
    struct stream *stream = open_call(0);
    tick_after_silence(5 * MINUTE);
    assert_true(client->channels->pinged);
    RUN_UNTIL(!client->channels->pinged);
    stream->peer->deaf = true;
    tick_after_silence(5 * MINUTE);
    tick_after_silence(5 * MINUTE);
    RUN_UNTIL(owners[0].closed);
    assert_non_null(strstr(owners[0].text, "no answer to a ping"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(messages_go_both_ways),
        TEST(a_status_in_the_first_headers_ends_an_upload),
        TEST(an_early_reply_ends_the_loan_of_the_body),
        TEST(a_cancelled_call_is_reset_and_silent),
        TEST(a_call_that_is_left_ends_gracefully),
        TEST(a_held_call_waits_for_its_last_header),
        TEST(the_stream_limit_opens_more_connections),
        TEST(bulk_calls_spread_over_a_few_connections),
        TEST(bulk_calls_share_when_no_more_connections_open),
        TEST(goaway_lets_calls_finish_and_moves_new_ones),
        TEST(replies_come_before_a_lost_connection),
        TEST(a_failure_to_connect_comes_later),
        TEST(a_server_that_takes_no_calls_is_not_dialled_for_ever),
        TEST(a_time_out_drops_a_dead_connection),
        TEST(a_time_out_keeps_a_live_connection),
        TEST(a_call_that_the_server_never_ends_is_reset_and_its_connection_closed),
        TEST(a_long_silence_is_probed),
        TEST(bad_framing_ends_only_its_call),
        TEST(a_callback_may_free_the_client),
        TEST(the_client_may_go_while_it_connects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
