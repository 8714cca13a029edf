/* scan.h: taking tokens off the front of a span. Private to this folder. */
#pragma once

#include "base/buf.h"

static inline bool is_digit(char c)
{
    return (unsigned char)(c - '0') <= 9;
}

static inline bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

static inline void scan_skip(struct span *in, size_t count)
{
    in->data += count;
    in->len -= count;
}

/* NUL at the end. */
static inline char scan_peek(const struct span *in)
{
    return (char)(in->len > 0 ? *in->data : '\0');
}

static inline bool scan_char(struct span *in, char c)
{
    if (in->len == 0 || *in->data != c)
        return false;
    scan_skip(in, 1);
    return true;
}

static inline bool scan_word(struct span *in, const char *word)
{
    size_t len = strlen(word);
    if (in->len < len || memcmp(in->data, word, len) != 0)
        return false;
    scan_skip(in, len);
    return true;
}

static inline void scan_spaces(struct span *in)
{
    while (is_space(scan_peek(in)))
        scan_skip(in, 1);
}

/* Takes a sign if there is one. True for a minus. */
static inline bool scan_minus(struct span *in)
{
    return !scan_char(in, '+') && scan_char(in, '-');
}

/* Takes up to most digits (at most 18), and returns how many. */
static inline size_t scan_digits(struct span *in, size_t most, int64_t *value)
{
    size_t limit = in->len < most ? in->len : most;
    size_t count = 0;
    int64_t sum = 0;
    for (; count < limit && is_digit(in->data[count]); count++)
        sum = sum * 10 + (in->data[count] - '0');
    scan_skip(in, count);
    *value = sum;
    return count;
}

static inline bool scan_two_digits(struct span *in, int64_t *value)
{
    if (in->len < 2 || !is_digit(in->data[0]) || !is_digit(in->data[1]))
        return false;
    *value = (in->data[0] - '0') * 10 + (in->data[1] - '0');
    scan_skip(in, 2);
    return true;
}

static inline struct span span_trimmed(struct span text)
{
    scan_spaces(&text);
    while (text.len > 0 && is_space(text.data[text.len - 1]))
        text.len--;
    return text;
}

/* Whether text is word, which is in lower case, whatever the case of its ASCII letters. */
static inline bool span_spells(struct span text, const char *word)
{
    if (text.len != strlen(word))
        return false;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        if ((c >= 'A' && c <= 'Z' ? c | 0x20 : c) != word[i])
            return false;
    }
    return true;
}
