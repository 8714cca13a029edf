#include "config/settings.h"

#include "config/assign.h"
#include "config/pattern.h"

const char *pairs_get(const struct pairs *pairs, const char *key)
{
    VEC_EACH(pair, *pairs)
        if (str_equal(pair->key, key))
            return pair->value;
    return NULL;
}

void pairs_set(struct pairs *pairs, const char *key, const char *value)
{
    VEC_EACH(pair, *pairs) {
        if (str_equal(pair->key, key)) {
            str_set(&pair->value, value);
            return;
        }
    }
    *VEC_ADD(*pairs) = (struct pair){str_dup(key), str_dup(value)};
}

void pairs_free(struct pairs *pairs)
{
    VEC_EACH(pair, *pairs) {
        free(pair->key);
        free(pair->value);
    }
    free(pairs->items);
    *pairs = (struct pairs){0};
}

static void release_table(struct table_settings *table)
{
    OPTIONS_EACH(option)
        if (option->scope != SCOPE_PIPELINE)
            option_release(option, table);
}

static void release_patterns(struct settings *settings)
{
    VEC_EACH(pattern, settings->tables)
        pattern_free(*pattern);
    free(settings->tables.items);
    memset(&settings->tables, 0, sizeof settings->tables);
}

static void release_overrides(struct settings *settings)
{
    VEC_EACH(override, settings->overrides) {
        free(override->schema);
        free(override->table);
        free(override->origin);
        release_table(&override->settings);
    }
    free(settings->overrides.items);
    memset(&settings->overrides, 0, sizeof settings->overrides);
}

void option_release(const struct option_spec *option, void *target)
{
    void *field = (char *)target + option->offset;
    struct table_settings *table = target;
    switch (option->kind) {
    case OPTION_PARTITION:
        str_set(&table->partition_grain, NULL);
        str_set(&table->partition_by, NULL);
        break;
    case OPTION_TEXT:
    case OPTION_PATH:
    case OPTION_URL:
    case OPTION_LISTEN:
    case OPTION_SCHEDULE:
    case OPTION_STALENESS:
        free(*(void **)field);
        *(void **)field = NULL;
        break;
    case OPTION_COLUMNS:
    case OPTION_CLUSTER:
        strings_free(field);
        break;
    case OPTION_PAIRS:
        pairs_free(field);
        break;
    case OPTION_TABLES:
        release_patterns(target);
        break;
    case OPTION_OVERRIDES:
        release_overrides(target);
        break;
    case OPTION_KEEP:
        table->keep_truncate = table->keep_partition_drop = false;
        break;
    default:
        break;
    }
}

struct settings *settings_ref(struct settings *settings)
{
    atomic_fetch_add(&settings->references, 1);
    return settings;
}

void settings_unref(struct settings *settings)
{
    if (settings == NULL || atomic_fetch_sub(&settings->references, 1) > 1)
        return;
    pattern_index_free(settings->table_index);
    OPTIONS_EACH(option)
        if (option->scope == SCOPE_PIPELINE)
            option_release(option, settings);
    release_table(&settings->defaults);
    if (settings->hash_key)
        explicit_bzero(settings->hash_key, settings->hash_key_len);
    free(settings->hash_key);
    free(settings);
}

int table_override_compare(const void *left, const void *right)
{
    const struct table_override *a = left;
    const struct table_override *b = right;
    int order = strcmp(a->schema, b->schema);
    return order ? order : strcmp(a->table, b->table);
}

const struct table_settings *settings_for_table(const struct settings *settings, const char *schema,
                                                const char *table)
{
    if (settings->overrides.count == 0)
        return &settings->defaults;
    struct table_override wanted = {.schema = (char *)schema, .table = (char *)table};
    const struct table_override *found =
        bsearch(&wanted, settings->overrides.items, settings->overrides.count, sizeof wanted,
                table_override_compare);
    return found ? &found->settings : &settings->defaults;
}

enum selection settings_select(const struct settings *settings, const char *schema,
                               const char *table)
{
    if (settings_for_table(settings, schema, table)->query)
        return SELECTED_BY_NAME;
    const struct table_pattern *last =
        pattern_index_last_match(settings->table_index, schema, table);
    if (last == NULL || pattern_excludes(last))
        return SELECTED_NOT;
    return pattern_has_wildcard(last) ? SELECTED_BY_WILDCARD : SELECTED_BY_NAME;
}

static bool setting_equal(const struct option_spec *option, const struct settings *a,
                          const struct settings *b)
{
    const void *left = (const char *)a + option->offset;
    const void *right = (const char *)b + option->offset;
    switch (option->kind) {
    case OPTION_TEXT:
    case OPTION_PATH:
    case OPTION_URL:
        return str_equal(*(char *const *)left, *(char *const *)right);
    case OPTION_COUNT:
        return *(const int *)left == *(const int *)right;
    case OPTION_DURATION:
    case OPTION_SIZE:
    case OPTION_RATE:
        return *(const int64_t *)left == *(const int64_t *)right;
    case OPTION_LISTEN:
        return str_equal(a->listen_host, b->listen_host) && a->listen_port == b->listen_port;
    default:
        abort(); /* no other kind of option needs a restart */
    }
}

const char *settings_needs_restart(const struct settings *old, const struct settings *fresh)
{
    OPTIONS_EACH(option)
        if (option->needs_restart && !setting_equal(option, old, fresh))
            return option->name;
    return NULL;
}
