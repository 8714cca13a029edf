/* buf.h: a growable byte buffer, and a borrowed run of bytes. A zeroed buf is empty. */
#pragma once

#include "base/mem.h"

/* Not NUL-terminated. */
struct span {
    const char *data;
    size_t len;
};

struct buf {
    char *data;
    size_t len;
    size_t cap;
};

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline struct span buf_span(const struct buf *buf)
{
    return (struct span){buf->data ? buf->data : "", buf->len};
}

void buf_grow(struct buf *buf, size_t extra);

/* Room for extra bytes at the end; the caller adds what it wrote to len. */
static inline char *buf_reserve(struct buf *buf, size_t extra)
{
    if (buf->cap - buf->len <= extra)
        buf_grow(buf, extra);
    return buf->data + buf->len;
}

static inline void buf_add(struct buf *buf, const void *data, size_t len)
{
    char *end = buf_reserve(buf, len);
    if (len > 0)
        memcpy(end, data, len);
    buf->len += len;
}

static inline void buf_add_char(struct buf *buf, char c)
{
    *buf_reserve(buf, 1) = c;
    buf->len++;
}

static inline void buf_add_str(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_add_hex(struct buf *buf, const void *data, size_t len);
void buf_add_base64(struct buf *buf, const void *data, size_t len);
/* As valid UTF-8 on one line, with escapes for whatever a terminal would act on. */
void buf_add_printable(struct buf *buf, const char *text);
/* The same, as a string that the caller frees. */
char *str_printable(const char *text);
/* The contents as a C string, valid until the next change. */
const char *buf_str(struct buf *buf);
/* The contents as a C string that the caller frees; buf is left empty. */
char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);
/* buf_free() for secrets. */
void buf_wipe(struct buf *buf);
