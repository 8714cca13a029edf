#include "config/pattern.h"

#include <ctype.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>

#include "base/buf.h"
#include "config/suggest.h"

/* Stands for an unquoted *, since no UTF-8 text holds this byte. */
#define WILDCARD '\xff'

struct table_pattern {
    char *text;
    char *schema;
    char *table;
    bool excludes;
    bool ignores_case; /* an exclusion without quotes, which SQL would read in any case too */
    bool folded;       /* and it is not ASCII, so its names have been through fold() */
};

static const char *skip_spaces(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

/* Takes one name, up to an unquoted dot or the end. Returns what is wrong with it, or NULL. */
static const char *take_name(const char **cursor, char **name)
{
    struct buf out = {0};
    size_t kept = 0; /* the length without unquoted spaces at the end */
    bool quoted = false;
    const char *at = skip_spaces(*cursor);
    for (; *at && (quoted || (*at != '.' && *at != ',')); at++) {
        if (*at == '"' && !(quoted && at[1] == '"')) {
            quoted = !quoted;
            continue;
        }
        at += *at == '"';
        buf_add_char(&out, (char)(*at == '*' && !quoted ? WILDCARD : *at));
        if (quoted || !isspace((unsigned char)*at))
            kept = out.len;
    }
    out.len = kept;
    *name = buf_take(&out);
    *cursor = at;
    if (quoted)
        return "a quote is not closed";
    if (*at == ',')
        return "it holds a comma";
    return kept == 0 ? "a name is missing" : NULL;
}

static const char *take_names(const char *at, struct table_pattern *pattern)
{
    const char *problem = take_name(&at, &pattern->table);
    if (problem || *at == '\0') {
        pattern->schema = str_dup("public");
        return problem;
    }
    at++;
    pattern->schema = pattern->table;
    problem = take_name(&at, &pattern->table);
    return problem == NULL && *at ? "it has more than one dot" : problem;
}

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return *text == '\0';
}

/* One spelling for every case, and for both ways to write an accent. The caller frees it. */
static char *fold(const char *text)
{
    size_t len;
    uint8_t *folded =
        u8_casefold((const uint8_t *)text, strlen(text) + 1, NULL, UNINORM_NFC, NULL, &len);
    if (folded == NULL)
        abort();
    return (char *)folded;
}

/* Quotes that were meant for a shell or for YAML would make an exclusion a table's name. */
static bool is_quoted_exclusion(const char *text)
{
    ucs4_t first;
    const char *rest = (const char *)u8_next(&first, (const uint8_t *)text);
    return rest && *rest == '!' && uc_is_property_quotation_mark(first) && !strstr(rest, "\".");
}

struct table_pattern *pattern_parse(const char *text, struct err *err)
{
    const char *at = skip_spaces(text);
    if (is_quoted_exclusion(at)) {
        err_set(err, ERR_CONFIG, "%s has its ! inside quotes, so it would exclude nothing",
                shown(at).text);
        err_hint(err, "In a file, write [public.*, \"!public.cache\"], with brackets and straight "
                      "quotes. In a flag or a variable, write public.*,!public.cache.");
        return NULL;
    }
    struct table_pattern *pattern = MEM_NEW(struct table_pattern);
    pattern->text = str_dup(at);
    pattern->excludes = *at == '!';
    pattern->ignores_case = pattern->excludes && strchr(at, '"') == NULL;
    pattern->folded = pattern->ignores_case && !is_ascii(at);
    char *names = (pattern->folded ? fold : str_dup)(at + pattern->excludes);
    const char *problem =
        u8_check((const uint8_t *)at, strlen(at)) ? "it is not UTF-8" : take_names(names, pattern);
    free(names);
    if (problem == NULL)
        return pattern;
    err_set(err, ERR_CONFIG, "cannot read the table name '%s': %s", shown(text).text, problem);
    err_hint(err, "Write schema.table, with * for any characters. Put double quotes around a name "
                  "that holds a dot, comma, quote or *, as in public.\"v1.2\".");
    pattern_free(pattern);
    return NULL;
}

void pattern_free(struct table_pattern *pattern)
{
    if (pattern == NULL)
        return;
    free(pattern->text);
    free(pattern->schema);
    free(pattern->table);
    free(pattern);
}

static bool name_matches(const char *glob, const char *name, bool ignores_case)
{
    const char *after_wildcard = NULL;
    const char *retry = NULL;
    while (*name) {
        if (*glob == WILDCARD) {
            after_wildcard = ++glob;
            retry = name;
        } else if (*glob == *name || (ignores_case && strncasecmp(glob, name, 1) == 0)) {
            glob++;
            name++;
        } else if (after_wildcard) {
            glob = after_wildcard;
            name = ++retry;
        } else {
            return false;
        }
    }
    while (*glob == WILDCARD)
        glob++;
    return *glob == '\0';
}

static bool part_matches(const struct table_pattern *pattern, const char *glob, const char *name)
{
    char *folded = pattern->folded ? fold(name) : NULL;
    bool matches = name_matches(glob, folded ? folded : name, pattern->ignores_case);
    free(folded);
    return matches;
}

bool pattern_matches(const struct table_pattern *pattern, const char *schema, const char *table)
{
    return part_matches(pattern, pattern->table, table) &&
           part_matches(pattern, pattern->schema, schema);
}

bool pattern_excludes(const struct table_pattern *pattern)
{
    return pattern->excludes;
}

bool pattern_has_wildcard(const struct table_pattern *pattern)
{
    return strchr(pattern->schema, WILDCARD) || strchr(pattern->table, WILDCARD);
}

const char *pattern_text(const struct table_pattern *pattern)
{
    return pattern->text;
}

const char *pattern_schema(const struct table_pattern *pattern)
{
    return pattern->schema;
}

const char *pattern_table(const struct table_pattern *pattern)
{
    return pattern->table;
}

struct placed_pattern {
    const struct table_pattern *pattern;
    size_t place;
};

struct pattern_index {
    VEC(struct placed_pattern) names;  /* sorted by name in any case, then by place */
    VEC(struct placed_pattern) others; /* in their order */
};

static int compare_name(const struct table_pattern *pattern, const char *schema, const char *table)
{
    int order = strcasecmp(pattern->schema, schema);
    return order ? order : strcasecmp(pattern->table, table);
}

static int compare_placed(const void *left, const void *right)
{
    const struct placed_pattern *a = left;
    const struct placed_pattern *b = right;
    int order = compare_name(a->pattern, b->pattern->schema, b->pattern->table);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

struct pattern_index *pattern_index_new(struct table_pattern *const *patterns, size_t count)
{
    struct pattern_index *index = MEM_NEW(struct pattern_index);
    for (size_t i = 0; i < count; i++) {
        if (pattern_has_wildcard(patterns[i]) || patterns[i]->folded)
            *VEC_ADD(index->others) = (struct placed_pattern){patterns[i], i};
        else
            *VEC_ADD(index->names) = (struct placed_pattern){patterns[i], i};
    }
    if (index->names.count > 0)
        qsort(index->names.items, index->names.count, sizeof *index->names.items, compare_placed);
    return index;
}

void pattern_index_free(struct pattern_index *index)
{
    if (index == NULL)
        return;
    free(index->names.items);
    free(index->others.items);
    free(index);
}

static const struct placed_pattern *last_named(const struct pattern_index *index,
                                               const char *schema, const char *table)
{
    const struct placed_pattern *names = index->names.items;
    size_t low = 0;
    for (size_t high = index->names.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_name(names[middle].pattern, schema, table) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- > 0 && compare_name(names[low].pattern, schema, table) == 0)
        if (pattern_matches(names[low].pattern, schema, table))
            return &names[low];
    return NULL;
}

const struct table_pattern *pattern_index_last_match(const struct pattern_index *index,
                                                     const char *schema, const char *table)
{
    const struct placed_pattern *named = last_named(index, schema, table);
    for (size_t i = index->others.count; i-- > 0;) {
        const struct placed_pattern *other = &index->others.items[i];
        if (named && named->place > other->place)
            break;
        if (pattern_matches(other->pattern, schema, table))
            return other->pattern;
    }
    return named ? named->pattern : NULL;
}
