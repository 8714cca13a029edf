#include "config/syntax.h"

#include <regex.h>
#include <unictype.h>
#include <unistr.h>

#include "config/suggest.h"
#include "net/url.h"
#include "types/types.h"

#define LONGEST_BIGQUERY_NAME 1024

static int require(bool holds, const char *text, const char *what, const char *hint,
                   struct err *err)
{
    if (holds)
        return 0;
    err_set(err, ERR_CONFIG, "\"%s\" is not %s", shown(text).text, what);
    return err_hint(err, "%s", hint);
}

static bool matches(const char *text, const char *expression)
{
    regex_t compiled;
    if (regcomp(&compiled, expression, REG_EXTENDED | REG_NOSUB) != 0)
        abort();
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

/* Whether text is at most `longest` characters, each in the Unicode categories or in `also`. */
static bool consists_of(const char *text, uint32_t categories, const char *also, size_t longest)
{
    size_t count = 0;
    ucs4_t c;
    for (const uint8_t *at = (const uint8_t *)text; (at = u8_next(&c, at)) != NULL; count++)
        if (!uc_is_general_category_withtable(c, categories) && !(c < 0x80 && strchr(also, (int)c)))
            return false;
    return c == 0 && count <= longest;
}

static const uint32_t name_categories = UC_CATEGORY_MASK_L | UC_CATEGORY_MASK_M |
                                        UC_CATEGORY_MASK_N | UC_CATEGORY_MASK_Pc |
                                        UC_CATEGORY_MASK_Pd | UC_CATEGORY_MASK_Zs;
static const uint32_t letter_categories = UC_CATEGORY_MASK_Ll | UC_CATEGORY_MASK_Lo;

static bool is_reserved(const char *name)
{
    return strncasecmp(name, "_pgbq_", 6) == 0;
}

int syntax_pipeline_name(const char *text, struct err *err)
{
    return require(matches(text, "^[a-z][a-z0-9_]{0,39}$"), text, "a valid pipeline name",
                   "Use up to 40 lowercase letters, digits and underscores, a letter first.", err);
}

int syntax_slot(const char *text, struct err *err)
{
    return require(matches(text, "^[a-z0-9_]{1,63}$"), text, "a valid slot name",
                   "Use up to 63 lowercase letters, digits and underscores.", err);
}

int syntax_publication(const char *text, struct err *err)
{
    return require(strlen(text) <= 63, text, "a valid publication name",
                   "Give one name of up to 63 bytes, as pg_publication lists it.", err);
}

int syntax_project(const char *text, struct err *err)
{
    return require(matches(text, "^([a-z0-9][a-z0-9.-]{0,62}:)?[a-z0-9][a-z0-9-]{0,62}$"), text,
                   "a project ID",
                   "Give the ID (lowercase letters, digits and hyphens), not the display name.",
                   err);
}

int syntax_dataset(const char *text, struct err *err)
{
    return require(matches(text, "^[A-Za-z0-9_]+$") && strlen(text) <= LONGEST_BIGQUERY_NAME, text,
                   "a valid dataset name",
                   "Use letters, digits and underscores, without the project.", err);
}

int syntax_dataset_template(const char *text, struct err *err)
{
    bool fits = matches(text, "^([A-Za-z0-9_]|\\{schema\\})+$");
    return require(fits && strlen(text) <= LONGEST_BIGQUERY_NAME, text, "a valid dataset name",
                   "Use letters, digits, underscores and {schema}, without the project.", err);
}

static bool is_table_name(const char *text, const char *also)
{
    return consists_of(text, name_categories, also, SIZE_MAX) && !is_reserved(text) &&
           strlen(text) <= LONGEST_BIGQUERY_NAME;
}

int syntax_table_name(const char *text, struct err *err)
{
    return require(is_table_name(text, ""), text, "a valid table name",
                   "Use letters, digits, underscores, hyphens and spaces, and do not start with "
                   "_pgbq_.",
                   err);
}

int syntax_table_template(const char *text, struct err *err)
{
    bool fits = is_table_name(text, "{}") && matches(text, "^([^{}]|\\{(schema|table)\\})+$");
    return require(fits && strstr(text, "{table}"), text, "a valid template",
                   "Use {table}, with {schema}, letters, digits, underscores, hyphens and spaces "
                   "as you like, and do not start with _pgbq_.",
                   err);
}

int syntax_column_name(const char *text, struct err *err)
{
    bool fits = *text && consists_of(text, name_categories, "&%=+:'<>#|", 300);
    return require(fits && !is_reserved(text), text, "a valid column name",
                   "Use up to 300 letters, digits and underscores, and do not start with _pgbq_.",
                   err);
}

int syntax_location(const char *text, struct err *err)
{
    return require(matches(text, "^[A-Za-z][A-Za-z0-9-]{1,62}$"), text, "a BigQuery location",
                   "Write US, EU or a region such as europe-west1.", err);
}

int syntax_kms_key(const char *text, struct err *err)
{
    const char *form = "^projects/[a-z0-9.:-]+/locations/[A-Za-z0-9-]+/keyRings/[A-Za-z0-9_-]+/"
                       "cryptoKeys/[A-Za-z0-9_-]+$";
    return require(matches(text, form), text, "the name of a Cloud KMS key",
                   "Write projects/PROJECT/locations/LOCATION/keyRings/RING/cryptoKeys/KEY.", err);
}

static bool is_label_text(const char *text)
{
    return consists_of(text, letter_categories | UC_CATEGORY_MASK_N, "_-", 63);
}

int syntax_label_key(const char *text, struct err *err)
{
    ucs4_t first;
    u8_next(&first, (const uint8_t *)text);
    bool fits = is_label_text(text) && uc_is_general_category_withtable(first, letter_categories);
    return require(fits && !str_starts_with(text, "pgbq"), text, "a valid label key",
                   "Use up to 63 lowercase letters, digits, underscores and hyphens, a letter "
                   "first. Keys that start with pgbq are reserved.",
                   err);
}

int syntax_label_value(const char *text, struct err *err)
{
    return require(is_label_text(text), text, "a valid label value",
                   "Use up to 63 lowercase letters, digits, underscores and hyphens.", err);
}

int syntax_bigquery_type(const char *text, struct err *err)
{
    enum bq_type type;
    bool repeated;
    return require(bq_type_parse_column(span_of(text), &type, &repeated), text,
                   "a BigQuery type that pgbq writes",
                   "Write a type without parameters, such as STRING, BIGNUMERIC or ARRAY<INT64>.",
                   err);
}

static bool is_endpoint(const char *text, const char *form)
{
    struct origin origin;
    struct err ignored;
    if (!matches(text, form) || origin_parse(text, &origin, &ignored) != 0)
        return false;
    origin_free(&origin);
    return true;
}

int syntax_rest_endpoint(const char *text, struct err *err)
{
    return require(is_endpoint(text, "^https?://[^/@?#][^@?#]*$"), text, "an endpoint",
                   "Write https://HOST[:PORT] or http://HOST[:PORT].", err);
}

int syntax_grpc_endpoint(const char *text, struct err *err)
{
    return require(is_endpoint(text, "^https?://[^/@?#]+$"), text, "an endpoint",
                   "Write https://HOST[:PORT] or http://HOST[:PORT], with no path.", err);
}
