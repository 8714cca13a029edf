/* float.c: FLOAT64. A float4 is read from its text as a double, so 0.1 stays 0.1.
 * pgbq never calls setlocale(), so the C library reads and writes a decimal point. */
#include <endian.h>
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "types/family.h"

#define FLOAT_TEXT_SIZE 32

static struct span print_digits(char *text, double value, int digits, bool scientific)
{
    int len = scientific ? snprintf(text, FLOAT_TEXT_SIZE, "%.*e", digits - 1, value)
                         : snprintf(text, FLOAT_TEXT_SIZE, "%.*g", digits, value);
    return (struct span){text, (size_t)len};
}

static struct span print_shortest(char *text, double value)
{
    for (int digits = isnormal(value) ? DBL_DIG : 1;; digits++) {
        struct span printed = print_digits(text, value, digits, false);
        if (digits == DBL_DECIMAL_DIG || strtod(text, NULL) == value)
            return printed;
    }
}

static double read_with_libc(struct span text)
{
    char *copy = str_ndup(text.data, text.len);
    double value = strtod(copy, NULL);
    free(copy);
    return value;
}

/* Rounds once: the quotient has over 60 bits, and its lowest stands for any remainder. */
static double divide_exactly(uint64_t dividend, uint64_t divisor)
{
    if ((dividend | divisor) >> DBL_MANT_DIG == 0)
        return (double)dividend / (double)divisor;
    int shift = __builtin_clzll(dividend) + 63 - __builtin_clzll(divisor);
    __uint128_t scaled = (__uint128_t)dividend << shift;
    uint64_t quotient = (uint64_t)(scaled / divisor);
    bool inexact = (__uint128_t)quotient * divisor != scaled;
    return ldexp((double)(quotient | inexact), -shift);
}

double float_of_number(const struct number *number)
{
    if (number->count > NUMBER_SMALL_DIGITS || number->exponent < -NUMBER_SMALL_DIGITS ||
        number->count + number->exponent > NUMBER_SMALL_DIGITS)
        return read_with_libc(number->text);
    double magnitude = number->exponent >= 0
                           ? (double)(number->small * powers_of_ten[number->exponent])
                           : divide_exactly(number->small, powers_of_ten[-number->exponent]);
    return number->negative ? -magnitude : magnitude;
}

bool float_keeps_number(const struct number *number)
{
    int64_t magnitude = number->count + number->exponent;
    if (number->count <= DBL_DIG && magnitude > DBL_MIN_10_EXP && magnitude <= DBL_MAX_10_EXP)
        return true;
    if (number->count > DBL_DECIMAL_DIG)
        return false;
    char text[FLOAT_TEXT_SIZE];
    struct number kept;
    return number_parse(print_shortest(text, float_of_number(number)), &kept) &&
           kept.small == number->small && kept.exponent == number->exponent;
}

static bool parse_not_finite(struct span text, double *value)
{
    if (span_spells(text, "nan")) {
        *value = NAN;
        return true;
    }
    *value = scan_minus(&text) ? -INFINITY : INFINITY;
    return span_spells(text, "infinity") || span_spells(text, "inf");
}

static enum fit encode_double(struct span text, bool was_float, uint32_t field, struct buf *row)
{
    enum fit fit = FIT_EXACT;
    struct number number;
    double value;
    if (number_parse(text, &number)) {
        value = float_of_number(&number);
        if (isinf(value) || (value == 0 && number.count > 0))
            return FIT_NONE;
        if (!was_float && !float_keeps_number(&number))
            fit = FIT_ALTERED;
    } else if (!parse_not_finite(text, &value)) {
        return FIT_NONE;
    }
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    bits = htole64(bits);
    wire_add_tag(row, field, WIRE_FIXED64);
    buf_add(row, &bits, sizeof(bits));
    return fit;
}

enum fit float_encode(const struct conversion *c, struct span text, uint32_t field, struct buf *row)
{
    (void)c;
    return encode_double(text, true, field, row);
}

enum fit float_encode_decimal(const struct conversion *c, struct span text, uint32_t field,
                              struct buf *row)
{
    (void)c;
    return encode_double(text, false, field, row);
}

double float_of_field(const struct wire_field *field)
{
    double value;
    memcpy(&value, &field->integer, sizeof(value));
    return value;
}

void float_render(double value, struct buf *out)
{
    char text[FLOAT_TEXT_SIZE];
    if (isnan(value))
        buf_add_str(out, "NaN");
    else if (isinf(value))
        buf_add_str(out, value < 0 ? "-Infinity" : "Infinity");
    else
        buf_add_str(out, print_shortest(text, value).data);
}

void float_render_scientific(double value, struct buf *out)
{
    char text[FLOAT_TEXT_SIZE];
    buf_add_str(out, print_digits(text, value, DBL_DECIMAL_DIG, true).data);
}
