#include "inspect/print.h"

#include <stdarg.h>

enum {
    WIDTH = 100,
};

void print_text(FILE *out, struct span text)
{
    const unsigned char *at = (const unsigned char *)text.data, *end = at + text.len;
    for (; at < end; at++) {
        if (at[0] == 0xc2 && at + 1 < end && at[1] >= 0x80 && at[1] < 0xa0)
            fprintf(out, "\\u%04x", *++at);
        else if (*at < ' ' || *at == 0x7f)
            fprintf(out, "\\x%02x", *at);
        else
            fputc(*at, out);
    }
}

void print_paragraph(FILE *out, const char *first, const char *indent, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        abort();
    va_end(args);
    fputs(first, out);
    size_t column = strlen(first);
    for (const char *word = text; *word;) {
        size_t len = 1 + strcspn(word + 1, " ");
        if (word != text && column + len > WIDTH) {
            fprintf(out, "\n%s", indent);
            column = strlen(indent);
            word++, len--;
        }
        print_text(out, (struct span){word, len});
        column += len;
        word += len;
    }
    fputc('\n', out);
    free(text);
}
