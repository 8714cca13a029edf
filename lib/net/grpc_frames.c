#include "net/grpc_frames.h"

#include <curl/curl.h>
#include <endian.h>
#include <openssl/evp.h>

const char *grpc_code_name(enum grpc_code code)
{
    static const char *const names[] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };
    return names[(size_t)code < COUNT_OF(names) ? code : GRPC_UNKNOWN];
}

void grpc_write_prefix(char prefix[GRPC_PREFIX_SIZE], size_t message_len)
{
    uint32_t len = htobe32((uint32_t)message_len);
    prefix[0] = 0;
    memcpy(prefix + 1, &len, sizeof len);
}

/* -1 unless text is one to three digits. */
static int small_number(struct span text)
{
    if (text.len == 0 || text.len > 3)
        return -1;
    int number = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return -1;
        number = number * 10 + (text.data[i] - '0');
    }
    return number;
}

static void decode_percent(struct buf *out, struct span text)
{
    int len = 0;
    /* libcurl would take a length of 0 as a request to count. */
    char *plain = text.len > 0 ? curl_easy_unescape(NULL, text.data, (int)text.len, &len) : NULL;
    out->len = 0;
    buf_add(out, plain, (size_t)len);
    curl_free(plain);
}

/* gRPC leaves the padding optional. */
static void decode_base64(struct buf *out, struct span text)
{
    while (text.len > 0 && text.data[text.len - 1] == '=')
        text.len--;
    struct buf padded = {0};
    buf_add(&padded, text.data, text.len);
    buf_add(&padded, "===", -text.len % 4);
    out->len = 0;
    int len = EVP_DecodeBlock((unsigned char *)buf_reserve(out, padded.len),
                              (const unsigned char *)buf_str(&padded), (int)padded.len);
    if (len == (int)(padded.len / 4 * 3))
        out->len = text.len * 3 / 4;
    buf_free(&padded);
}

void grpc_inbox_add_header(struct grpc_inbox *inbox, struct span name, struct span value)
{
    if (span_equal(name, span_of(":status"))) {
        inbox->http_status = small_number(value);
    } else if (span_equal(name, span_of("content-type"))) {
        struct span grpc = span_of("application/grpc");
        inbox->is_grpc = value.len >= grpc.len && memcmp(value.data, grpc.data, grpc.len) == 0;
    } else if (span_equal(name, span_of("grpc-status"))) {
        int code = small_number(value);
        inbox->has_status = true;
        inbox->code = code >= 0 && code <= GRPC_UNAUTHENTICATED ? code : GRPC_UNKNOWN;
    } else if (span_equal(name, span_of("grpc-message"))) {
        decode_percent(&inbox->message, value);
    } else if (span_equal(name, span_of("grpc-status-details-bin"))) {
        decode_base64(&inbox->details, value);
    }
}

void grpc_inbox_add_data(struct grpc_inbox *inbox, struct span data)
{
    /* Anything else is some gateway's error page. */
    if (inbox->http_status == 200 && inbox->is_grpc)
        buf_add(&inbox->bytes, data.data, data.len);
}

int grpc_inbox_next(struct grpc_inbox *inbox, struct span *message, struct err *err)
{
    const char *at = buf_span(&inbox->bytes).data + inbox->taken;
    size_t left = inbox->bytes.len - inbox->taken;
    if (left >= GRPC_PREFIX_SIZE) {
        uint32_t len;
        memcpy(&len, at + 1, sizeof len);
        len = be32toh(len);
        if (at[0] != 0)
            return err_set(err, ERR_TRANSIENT, "the server sent a compressed message unasked");
        if (len > GRPC_MAX_INCOMING)
            return err_set(err, ERR_TRANSIENT, "the server sent a message larger than %s",
                           units_bytes(GRPC_MAX_INCOMING).text);
        if (left - GRPC_PREFIX_SIZE >= len) {
            *message = (struct span){at + GRPC_PREFIX_SIZE, len};
            inbox->taken += GRPC_PREFIX_SIZE + len;
            return 1;
        }
    }
    if (left == 0)
        buf_free(&inbox->bytes);
    else if (inbox->taken > 0)
        memmove(inbox->bytes.data, at, left);
    inbox->bytes.len = left;
    inbox->taken = 0;
    return 0;
}

struct grpc_status grpc_inbox_status(struct grpc_inbox *inbox, struct err *cause)
{
    bool cut_short = inbox->bytes.len > inbox->taken;
    if (inbox->has_status && !(cut_short && inbox->code == GRPC_OK))
        return (struct grpc_status){inbox->code, buf_str(&inbox->message),
                                    buf_span(&inbox->details), NULL};

    struct grpc_status status = {
        .code = GRPC_UNAVAILABLE, .message = cause->message, .cause = cause};
    if (inbox->http_status == 200 && inbox->is_grpc) {
        err_set(cause, ERR_TRANSIENT, "the server ended the call %s",
                cut_short ? "in the middle of a message" : "without a status");
        return status;
    }
    if (inbox->http_status == 401)
        status.code = GRPC_UNAUTHENTICATED;
    else if (inbox->http_status == 403)
        status.code = GRPC_PERMISSION_DENIED;
    else if (inbox->http_status == 404)
        status.code = GRPC_UNIMPLEMENTED;
    err_set(cause, status.code == GRPC_UNAVAILABLE ? ERR_TRANSIENT : ERR_FAILED,
            "the server answered HTTP %d in place of gRPC", inbox->http_status);
    err_hint(cause, "If this lasts, check grpc_endpoint.");
    return status;
}

void grpc_inbox_free(struct grpc_inbox *inbox)
{
    buf_free(&inbox->bytes);
    buf_free(&inbox->message);
    buf_free(&inbox->details);
}
