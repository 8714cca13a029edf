#include "record/charset.h"

#include <iconv.h>

struct charset {
    iconv_t converter;
    struct buf converted;
    bool composes; /* iconv would join a letter with the marks after it; PostgreSQL does not */
    bool jis_2004;
};

static bool needs_converting(const char *encoding)
{
    return encoding && !str_equal(encoding, "UTF8") && !str_equal(encoding, "SQL_ASCII");
}

/* The caller frees it. */
static char *iconv_name(const char *encoding)
{
    static const char *const spellings[][2] = {
        {"EUC_JP", "EUC-JP-MS"}, {"EUC_JIS_2004", "EUC-JISX0213"}, {"KOI8R", "KOI8-R"},
        {"KOI8U", "KOI8-U"},     {"LATIN9", "ISO-8859-15"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (str_equal(encoding, spellings[i][0]))
            return str_dup(spellings[i][1]);
    if (str_starts_with(encoding, "WIN"))
        return str_printf("CP%s", encoding + 3);
    char *name = str_dup(encoding);
    for (char *at = name; (at = strchr(at, '_')) != NULL;)
        *at = '-';
    return name;
}

struct charset *charset_open(const char *encoding)
{
    if (!needs_converting(encoding))
        return NULL;
    char *name = iconv_name(encoding);
    iconv_t converter = iconv_open("UTF-8", name);
    free(name);
    if ((intptr_t)converter == -1)
        return NULL;
    struct charset *charset = MEM_NEW(struct charset);
    charset->converter = converter;
    charset->composes = str_equal(encoding, "WIN1255") || str_equal(encoding, "WIN1258");
    charset->jis_2004 = str_equal(encoding, "EUC_JIS_2004");
    return charset;
}

void charset_close(struct charset *charset)
{
    if (charset == NULL)
        return;
    iconv_close(charset->converter);
    buf_free(&charset->converted);
    free(charset);
}

bool charset_supported(const char *encoding)
{
    struct charset *charset = charset_open(encoding);
    bool supported = charset != NULL || !needs_converting(encoding);
    charset_close(charset);
    return supported;
}

static bool add_converted(struct charset *charset, const char *text, size_t len)
{
    char *in = (char *)text;
    size_t room = len * 3 + 8;
    char *start = buf_reserve(&charset->converted, room), *out = start;
    iconv(charset->converter, NULL, NULL, NULL, NULL);
    /* The second call flushes a letter that waits for a combining mark. */
    bool valid = iconv(charset->converter, &in, &len, &out, &room) != (size_t)-1 &&
                 iconv(charset->converter, NULL, NULL, &out, &room) != (size_t)-1;
    charset->converted.len += (size_t)(out - start);
    return valid;
}

/* iconv gives the full-width forms of the overline and the yen sign, and PostgreSQL the plain. */
static void narrow_signs(struct buf *text)
{
    size_t kept = 0;
    const char *in = buf_str(text);
    for (size_t at = 0; at < text->len;) {
        const char *plain = str_starts_with(in + at, "\uffe3")   ? "\u203e"
                            : str_starts_with(in + at, "\uffe5") ? "\u00a5"
                                                                 : NULL;
        size_t len = plain ? strlen(plain) : 1;
        memmove(text->data + kept, plain ? plain : in + at, len);
        kept += len;
        at += plain ? strlen("\uffe3") : 1;
    }
    text->len = kept;
}

bool charset_convert(struct charset *charset, struct span *text)
{
    size_t ascii = 0;
    while (ascii < text->len && (unsigned char)text->data[ascii] < 0x80)
        ascii++;
    if (ascii == text->len)
        return true;

    charset->converted.len = 0;
    size_t step = charset->composes ? 1 : text->len;
    for (size_t at = 0; at < text->len; at += step)
        if (!add_converted(charset, text->data + at, step))
            return false;
    if (charset->jis_2004)
        narrow_signs(&charset->converted);
    *text = buf_span(&charset->converted);
    return true;
}
