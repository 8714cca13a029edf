#include "config/assign.h"

#include <libgen.h>
#include <unistd.h>
#include <unistr.h>

#include "config/quantity.h"
#include "config/schedule.h"
#include "config/suggest.h"

#define MAX_CLUSTER_COLUMNS 4

struct assignment {
    const struct option_spec *option;
    void *target;
    void *field;
    const struct node *at; /* the part of the value that an error is about */
    struct node_pool *pool;
    struct err *err;
};

/* A single text that is not empty, or NULL. */
static const char *text_of(struct assignment *a, const struct node *node)
{
    a->at = node;
    if (node->kind != NODE_TEXT) {
        err_set(a->err, ERR_CONFIG, "expected one value, but found a %s",
                node->kind == NODE_LIST ? "list" : "map");
        err_hint(a->err, "Put quotes around a value that starts with [ or {, or holds \": \".");
    } else if (*node->text == '\0') {
        err_set(a->err, ERR_CONFIG, "a value is empty");
        err_hint(a->err, "Fill it in, or remove it.");
    } else if (u8_check((const uint8_t *)node->text, strlen(node->text))) {
        err_set(a->err, ERR_CONFIG, "a value is not UTF-8");
    } else {
        return node->text;
    }
    return NULL;
}

static const struct node *list_of(struct assignment *a, const struct node *node)
{
    if (node->kind != NODE_MAP)
        return node->kind == NODE_LIST ? node : node_split_list(a->pool, node);
    err_set(a->err, ERR_CONFIG, "expected a list, but found a map");
    err_hint(a->err, "Write [a, b], or a line \"- a\" for each item.");
    return NULL;
}

static const struct node *map_of(struct assignment *a, const struct node *node)
{
    if (node->kind == NODE_MAP)
        return node;
    const struct node *map = node->kind == NODE_TEXT ? node_split_map(a->pool, node) : NULL;
    if (map == NULL) {
        err_set(a->err, ERR_CONFIG, "expected keys, each given once and with a value");
        err_hint(a->err, node->source.is_file ? "Write {a: x, b: y}." : "Write a=x,b=y.");
    }
    return map;
}

static int assign_text(struct assignment *a, const char *text)
{
    *(char **)a->field = str_dup(text);
    if (a->option->kind == OPTION_URL)
        for (char *url = *(char **)a->field, *end = strchr(url, '\0'); end > url && end[-1] == '/';)
            *--end = '\0';
    return a->option->check ? a->option->check(*(char **)a->field, a->err) : 0;
}

/* systemd hands the service a folder's file a/b, which only root may read, as the credential a_b.
 * So one path in the settings serves both the service and root's commands. */
static char *find_credential(const char *relative)
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    if (folder == NULL)
        return NULL;
    char *path = str_printf("%s/%s", folder, relative);
    for (char *at = path + strlen(folder) + 1; (at = strchr(at, '/')) != NULL;)
        *at = '_';
    if (access(path, F_OK) != 0)
        str_set(&path, NULL);
    return path;
}

static int assign_path(struct assignment *a, const char *text)
{
    const char *home = getenv("HOME");
    char **path = a->field;
    if (str_starts_with(text, "~/") && home) {
        *path = str_printf("%s%s", home, text + 1);
    } else if (*text != '/' && a->at->source.is_file) {
        char *file = str_dup(a->at->source.name);
        *path = find_credential(text);
        if (*path == NULL)
            *path = str_printf("%s/%s", dirname(file), text);
        free(file);
    } else {
        *path = str_dup(text);
    }
    return 0;
}

static bool means_choice(const char *text, const char *choice)
{
    return word_equal(text, choice) || (str_equal(choice, "none") && quantity_is_off(text)) ||
           (str_equal(choice, "auto") && quantity_is_on(text));
}

/* The choice's index, or -1. */
static int choose(struct assignment *a, const char *text)
{
    struct strings choices = option_choices(a->option);
    struct suggestion nearest = {.word = text};
    int chosen = -1;
    for (size_t i = 0; i < choices.count; i++) {
        suggestion_consider(&nearest, choices.items[i]);
        if (means_choice(text, choices.items[i]))
            chosen = (int)i;
    }
    if (chosen < 0) {
        err_set(a->err, ERR_CONFIG, "\"%s\" is not one of %s", shown(text).text, a->option->form);
        if (nearest.best)
            err_hint(a->err, "Did you mean \"%s\"?", nearest.best);
    }
    strings_free(&choices);
    return chosen;
}

static int assign_choice(struct assignment *a, const char *text)
{
    int chosen = choose(a, text);
    if (chosen < 0)
        return -1;
    if (a->option->kind == OPTION_EITHER)
        *(bool *)a->field = chosen == 1;
    else
        *(unsigned *)a->field = (unsigned)chosen;
    return 0;
}

static int read_quantity(struct assignment *a, const char *text, int64_t *value)
{
    const struct option_spec *option = a->option;
    int (*parse)(const char *, int64_t *, struct err *) =
        option->kind == OPTION_COUNT  ? quantity_count
        : option->kind == OPTION_SIZE ? quantity_size
        : option->kind == OPTION_RATE ? quantity_rate
                                      : quantity_duration;
    int64_t min;
    int64_t max;
    if (parse(option->min, &min, a->err) != 0 || parse(option->max, &max, a->err) != 0 ||
        parse(min == 0 && quantity_is_off(text) ? "0" : text, value, a->err) != 0)
        return -1;
    if (*value >= min && *value <= max)
        return 0;
    err_set(a->err, ERR_CONFIG, "\"%s\" is out of range", shown(text).text);
    return err_hint(a->err, "Choose from %s to %s.", option->min, option->max);
}

static int assign_quantity(struct assignment *a, const char *text)
{
    int64_t value;
    if (read_quantity(a, text, &value) != 0)
        return -1;
    if (a->option->kind == OPTION_COUNT)
        *(int *)a->field = (int)value;
    else
        *(int64_t *)a->field = value;
    return 0;
}

static int assign_schedule(struct assignment *a, const char *text)
{
    struct schedule *schedule = MEM_NEW(struct schedule);
    *(const struct schedule **)a->field = schedule;
    return schedule_parse(text, schedule, a->err);
}

static int assign_listen(struct assignment *a, const char *text)
{
    struct settings *settings = a->target;
    if (quantity_is_off(text))
        return 0;
    const char *colon = strrchr(text, ':');
    size_t len = colon ? (size_t)(colon - text) : 0;
    bool bracketed = len > 2 && text[0] == '[' && text[len - 1] == ']';
    int64_t port;
    if (len == 0 || (!bracketed && strcspn(text, ":/[ ") < len) ||
        quantity_count(colon + 1, &port, a->err) != 0 || port < 1 || port > 65535) {
        err_set(a->err, ERR_CONFIG, "\"%s\" is not HOST:PORT", shown(text).text);
        return err_hint(a->err, "Write 127.0.0.1:9464 for this machine only, or 0.0.0.0:9464 for "
                                "every network.");
    }
    settings->listen_host = bracketed ? str_ndup(text + 1, len - 2) : str_ndup(text, len);
    settings->listen_port = (int)port;
    return 0;
}

static int assign_partition(struct assignment *a, const char *text)
{
    static const char *const grains[] = {"HOUR", "DAY", "MONTH", "YEAR"};
    struct table_settings *table = a->target;
    const char *open = strchr(text, '(');
    size_t len = strlen(text);
    if (open == NULL || text[len - 1] != ')') {
        bool is_off = word_equal(text, "none") || word_equal(text, "false");
        table->partition_by = str_dup(is_off ? "none" : text);
        return 0;
    }
    struct span before = {text, (size_t)(open - text)};
    struct span inside = {open + 1, len - before.len - 2};
    const char *grain = node_new_text(a->pool, before, a->at->source, 0)->text;
    table->partition_by = str_dup(node_new_text(a->pool, inside, a->at->source, 0)->text);
    for (size_t i = 0; i < COUNT_OF(grains); i++)
        if (word_equal(grain, grains[i]))
            table->partition_grain = str_dup(grains[i]);
    if (table->partition_grain && *table->partition_by)
        return 0;
    err_set(a->err, ERR_CONFIG, "cannot partition by \"%s\"", shown(text).text);
    return err_hint(a->err, "Write a column, or hour, day, month or year of one: month(created).");
}

static int assign_scalar(struct assignment *a, const struct node *value)
{
    const char *text = text_of(a, value);
    if (text == NULL)
        return -1;
    switch (a->option->kind) {
    case OPTION_PATH:
        return assign_path(a, text);
    case OPTION_CHOICE:
    case OPTION_EITHER:
        return assign_choice(a, text);
    case OPTION_COUNT:
    case OPTION_DURATION:
    case OPTION_SIZE:
    case OPTION_RATE:
        return assign_quantity(a, text);
    case OPTION_SCHEDULE:
        return assign_schedule(a, text);
    case OPTION_LISTEN:
        return assign_listen(a, text);
    case OPTION_PARTITION:
        return assign_partition(a, text);
    default:
        return assign_text(a, text);
    }
}

static int add_column(struct assignment *a, const struct node *item)
{
    if (strings_contain(a->field, item->verbatim))
        return err_set(a->err, ERR_CONFIG, "\"%s\" is listed twice", shown(item->text).text);
    strings_add(a->field, item->verbatim);
    return 0;
}

static int add_patterns(struct assignment *a, const struct node *item)
{
    struct settings *settings = a->target;
    const struct node *parts = node_split_list(a->pool, item);
    VEC_EACH(part, parts->list) {
        struct table_pattern *pattern = pattern_parse((*part)->text, a->err);
        if (pattern == NULL)
            return -1;
        *VEC_ADD(settings->tables) = pattern;
    }
    return 0;
}

static int add_keep(struct assignment *a, const struct node *item)
{
    struct table_settings *table = a->target;
    if (quantity_is_off(item->text))
        return 0;
    int chosen = choose(a, item->text);
    table->keep_truncate |= chosen == 0;
    table->keep_partition_drop |= chosen == 1;
    return chosen < 0 ? -1 : 0;
}

static int assign_list(struct assignment *a, const struct node *value,
                       int (*add)(struct assignment *, const struct node *))
{
    const struct node *list = list_of(a, value);
    if (list == NULL)
        return -1;
    VEC_EACH(item, list->list)
        if (text_of(a, *item) == NULL || add(a, *item) != 0)
            return -1;
    a->at = value;
    return 0;
}

static int assign_cluster(struct assignment *a, const struct node *value)
{
    struct table_settings *table = a->target;
    table->has_cluster_by = true;
    if (value->kind == NODE_TEXT &&
        (word_equal(value->text, "none") || word_equal(value->text, "false")))
        return 0;
    if (assign_list(a, value, add_column) != 0)
        return -1;
    if (table->cluster_by.count > MAX_CLUSTER_COLUMNS)
        return err_set(a->err, ERR_CONFIG, "BigQuery clusters by at most %d columns",
                       MAX_CLUSTER_COLUMNS);
    return 0;
}

static int assign_pairs(struct assignment *a, const struct node *value)
{
    const struct option_spec *option = a->option;
    const struct node *map = map_of(a, value);
    if (map == NULL)
        return -1;
    VEC_EACH(entry, map->map) {
        const char *key = text_of(a, entry->key);
        if (key == NULL || (option->check_key && option->check_key(key, a->err) != 0))
            return -1;
        bool is_empty = entry->value->kind == NODE_TEXT && *entry->value->text == '\0';
        const char *text = is_empty ? "" : text_of(a, entry->value);
        if (text == NULL || option->check(text, a->err) != 0)
            return -1;
        pairs_set(a->field, entry->key->verbatim, text);
    }
    return 0;
}

static int add_window(struct assignment *a, struct staleness *staleness, const char *when,
                      const struct node *value)
{
    const char *text = text_of(a, value);
    int64_t duration;
    if (text == NULL || read_quantity(a, text, &duration) != 0)
        return -1;
    return staleness_add(staleness, when, duration, a->err);
}

static int assign_staleness(struct assignment *a, const struct node *value)
{
    struct staleness staleness = {0};
    if (value->kind == NODE_TEXT && strchr(value->text, '=') == NULL) {
        if (add_window(a, &staleness, "otherwise", value) != 0)
            return -1;
    } else {
        const struct node *map = map_of(a, value);
        if (map == NULL)
            return -1;
        VEC_EACH(entry, map->map)
            if (add_window(a, &staleness, entry->key->text, entry->value) != 0)
                return -1;
    }
    if (staleness.count > 0 || staleness.otherwise > 0) {
        struct staleness *copy = MEM_NEW(struct staleness);
        *copy = staleness;
        *(const struct staleness **)a->field = copy;
    }
    return 0;
}

static int assign_value(struct assignment *a, const struct node *value)
{
    switch (a->option->kind) {
    case OPTION_COLUMNS:
        return assign_list(a, value, add_column);
    case OPTION_TABLES:
        return assign_list(a, value, add_patterns);
    case OPTION_KEEP:
        return assign_list(a, value, add_keep);
    case OPTION_CLUSTER:
        return assign_cluster(a, value);
    case OPTION_PAIRS:
        return assign_pairs(a, value);
    case OPTION_STALENESS:
        return assign_staleness(a, value);
    default:
        return assign_scalar(a, value);
    }
}

int option_assign(const struct option_spec *option, void *target, const struct node *value,
                  struct node_pool *pool, struct err *err)
{
    struct assignment a = {option, target, (char *)target + option->offset, value, pool, err};
    if (option->kind != OPTION_PAIRS)
        option_release(option, target);
    if (assign_value(&a, value) == 0)
        return 0;
    bool origin_names_it = !value->source.is_file && option->scope != SCOPE_OVERRIDE;
    return node_blame(a.at, origin_names_it ? NULL : option->name, err);
}
