#include "base/buf.h"

#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unictype.h>
#include <unistr.h>

void buf_grow(struct buf *buf, size_t extra)
{
    size_t needed = buf->len + extra + 1;
    size_t roomy = buf->cap < 64 ? 128 : buf->cap + buf->cap / 2;
    buf->cap = needed > roomy ? needed : roomy;
    buf->data = mem_resize(buf->data, buf->cap, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t len = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(buf_reserve(buf, len), len + 1, format, args);
    va_end(args);
    buf->len += len;
}

void buf_add_hex(struct buf *buf, const void *data, size_t len)
{
    const unsigned char *bytes = data;
    char *out = buf_reserve(buf, len * 2);
    for (size_t i = 0; i < len; i++) {
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    buf->len += len * 2;
}

void buf_add_base64(struct buf *buf, const void *data, size_t len)
{
    unsigned char *out = (unsigned char *)buf_reserve(buf, (len + 2) / 3 * 4);
    buf->len += (size_t)EVP_EncodeBlock(out, data, (int)len);
}

void buf_add_printable(struct buf *buf, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        ucs4_t c;
        int len = u8_mbtoucr(&c, (const uint8_t *)text, (size_t)(end - text));
        if (len < 0)
            buf_printf(buf, "\\x%02x", (unsigned char)*text);
        else if (c == '\n' || c == '\r' || c == '\t')
            buf_add_str(buf, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (uc_is_cntrl(c) || uc_is_property_bidi_control(c))
            buf_printf(buf, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
        else
            buf_add(buf, text, (size_t)len);
        text += len < 0 ? 1 : len;
    }
}

char *str_printable(const char *text)
{
    struct buf out = {0};
    buf_add_printable(&out, text);
    return buf_take(&out);
}

const char *buf_str(struct buf *buf)
{
    *buf_reserve(buf, 0) = '\0';
    return buf->data;
}

char *buf_take(struct buf *buf)
{
    buf_str(buf);
    char *text = buf->data;
    *buf = (struct buf){0};
    return text;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void buf_wipe(struct buf *buf)
{
    if (buf->data)
        explicit_bzero(buf->data, buf->cap);
    buf_free(buf);
}
