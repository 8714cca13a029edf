/* Builds nodes from libyaml's events, which unlike its documents can be refused before a deep
 * nesting has been read whole. */
#include <jansson.h>
#include <yaml.h>

#include "base/map.h"
#include "config/node.h"
#include "config/suggest.h"

#define DEEPEST_NESTING 16

struct anchor {
    char *name;
    const struct node *node;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the latest */
    struct span input;
    struct node_pool *pool;
    struct node_source source;
    VEC(struct anchor) anchors;
    struct err *err;
};

static const char quoting_hint[] =
    "Indent with spaces, put a space after each key's colon, and put quotes around a value that "
    "starts with * ! { or @, such as \"*.*\" or \"{schema}_{table}\".";

static int blame_line(struct reader *reader, size_t line)
{
    return node_blame(&(struct node){.source = reader->source, .line = line}, NULL, reader->err);
}

static size_t event_line(const struct reader *reader)
{
    return reader->event.start_mark.line + 1;
}

static int report_syntax(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t i = 0; i < parser->problem_offset && i < reader->input.len; i++)
            line += reader->input.data[i] == '\n';
        err_set(reader->err, ERR_CONFIG, "not UTF-8 text: %s", parser->problem);
        err_hint(reader->err, "Save it as UTF-8, without control characters.");
        return blame_line(reader, line);
    }
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        err_set(reader->err, ERR_CONFIG, "not valid YAML: %s (%s that starts on line %zu)",
                parser->problem, parser->context, parser->context_mark.line + 1);
    else
        err_set(reader->err, ERR_CONFIG, "not valid YAML: %s", parser->problem);
    if (memmem(reader->input.data, reader->input.len, "\xc2\xa0", 2))
        err_hint(reader->err, "Retype the no-break spaces, which come with text from web pages.");
    else if (memmem(reader->input.data, reader->input.len, "```", 3))
        err_hint(reader->err, "Remove the ``` lines, which come with text from Markdown.");
    else
        err_hint(reader->err, "%s", quoting_hint);
    return blame_line(reader, parser->problem_mark.line + 1);
}

static int next_event(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? 0 : report_syntax(reader);
}

static const struct node *refuse(struct reader *reader, const char *message, const char *hint)
{
    err_set(reader->err, ERR_CONFIG, "%s", message);
    err_hint(reader->err, "%s", hint);
    blame_line(reader, event_line(reader));
    return NULL;
}

static const struct node *read_alias(struct reader *reader)
{
    for (size_t i = reader->anchors.count; i-- > 0;)
        if (str_equal(reader->anchors.items[i].name, (char *)reader->event.data.alias.anchor))
            return reader->anchors.items[i].node;
    return refuse(reader, "YAML reads a leading * as an alias, and this one has no anchor",
                  quoting_hint);
}

static const struct node *read_text(struct reader *reader)
{
    struct span text = {(char *)reader->event.data.scalar.value, reader->event.data.scalar.length};
    if (memchr(text.data, '\0', text.len))
        return refuse(reader, "a value cannot hold a NUL character", "Remove the \\0.");
    struct node *node = node_new_text(reader->pool, text, reader->source, event_line(reader));
    node->is_null = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                    (text.len == 0 || str_equal(node->text, "~") || word_equal(node->text, "null"));
    return node;
}

static const struct node *read_node(struct reader *reader, int depth);

static const struct node *read_list(struct reader *reader, int depth)
{
    struct node *list = node_new(reader->pool, NODE_LIST, reader->source, event_line(reader));
    while (next_event(reader) == 0) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return list;
        const struct node *item = read_node(reader, depth + 1);
        if (item == NULL)
            break;
        *VEC_ADD(list->list) = item;
    }
    return NULL;
}

/* Adds the key to the set, unless an equal one is there: then it returns that. */
static const struct node *remember_key(struct map *keys, const struct node *key)
{
    const struct node *earlier = map_get(keys, span_of(key->verbatim));
    if (earlier == NULL)
        map_put(keys, span_of(key->verbatim), (void *)key);
    return earlier;
}

static int read_entry(struct reader *reader, int depth, struct map *keys, struct node_entry *entry)
{
    entry->key = read_node(reader, depth + 1);
    if (entry->key == NULL)
        return -1;
    if (entry->key->kind != NODE_TEXT) {
        refuse(reader, "a key must be plain text", quoting_hint);
        return -1;
    }
    const struct node *earlier = remember_key(keys, entry->key);
    if (earlier) {
        err_set(reader->err, ERR_CONFIG, "\"%s\" is given twice, first on line %zu",
                shown(earlier->text).text, earlier->line);
        err_hint(reader->err, "Remove one of the two, or join them.");
        return blame_line(reader, event_line(reader));
    }
    entry->value = next_event(reader) == 0 ? read_node(reader, depth + 1) : NULL;
    return entry->value ? 0 : -1;
}

/* YAML's "<<": takes the entries of one mapping or of a list of them, where map has none. */
static int merge(struct reader *reader, struct node *map, struct map *keys, const struct node *base)
{
    size_t count = base->kind == NODE_LIST ? base->list.count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct node *one = base->kind == NODE_LIST ? base->list.items[i] : base;
        if (one->kind != NODE_MAP) {
            err_set(reader->err, ERR_CONFIG, "\"<<\" can only merge keys with their values");
            return blame_line(reader, one->line);
        }
        VEC_EACH(entry, one->map)
            if (remember_key(keys, entry->key) == NULL)
                *VEC_ADD(map->map) = *entry;
    }
    return 0;
}

static const struct node *read_map(struct reader *reader, int depth)
{
    struct node *map = node_new(reader->pool, NODE_MAP, reader->source, event_line(reader));
    const struct node *base = NULL;
    struct map keys = {0};
    int rc;
    while ((rc = next_event(reader)) == 0 && reader->event.type != YAML_MAPPING_END_EVENT) {
        struct node_entry entry = {0};
        if ((rc = read_entry(reader, depth, &keys, &entry)) != 0)
            break;
        if (str_equal(entry.key->text, "<<"))
            base = entry.value;
        else
            *VEC_ADD(map->map) = entry;
    }
    if (rc == 0 && base)
        rc = merge(reader, map, &keys, base);
    map_free(&keys, NULL);
    return rc == 0 ? map : NULL;
}

static const struct node *read_node(struct reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader);
    if (depth > DEEPEST_NESTING)
        return refuse(reader, "values are nested too deeply", "Look for a stray [ or {.");
    bool is_text = event->type == YAML_SCALAR_EVENT;
    bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
    /* The three kinds of event start with the same two members. */
    const char *tag = (char *)event->data.scalar.tag;
    if (tag && !str_starts_with(tag, "tag:yaml.org,2002:"))
        return refuse(reader, "YAML reads a leading ! as a tag",
                      "Put the value in quotes, such as \"!public.cache\".");
    char *anchor = str_dup((char *)event->data.scalar.anchor);
    const struct node *node = is_text   ? read_text(reader)
                              : is_list ? read_list(reader, depth)
                                        : read_map(reader, depth);
    if (anchor)
        *VEC_ADD(reader->anchors) = (struct anchor){anchor, node};
    return node;
}

static const struct node *read_stream(struct reader *reader)
{
    struct node *nothing = node_new_text(reader->pool, span_of(""), reader->source, 1);
    nothing->is_null = true;
    const struct node *root = nothing;
    while (next_event(reader) == 0) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return root;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        size_t line = event_line(reader);
        const struct node *document = next_event(reader) == 0 ? read_node(reader, 0) : NULL;
        if (document == NULL)
            break;
        if (!document->is_null && !root->is_null) {
            err_set(reader->err, ERR_CONFIG, "a second YAML document starts here");
            err_hint(reader->err, "A file describes one pipeline: remove this \"---\".");
            blame_line(reader, line);
            break;
        }
        if (!document->is_null)
            root = document;
    }
    return NULL;
}

/* JSON writes a character beyond U+FFFF as two escapes, which is the one thing in it that libyaml
 * refuses. */
static void join_surrogates(struct span json, struct buf *out)
{
    for (const char *at = json.data, *end = at + json.len; at < end;) {
        char escapes[] = "\\uD800\\uDC00";
        size_t len = *at == '\\' ? 2 : 1;
        if (end - at >= 12 && at[0] == '\\' && at[1] == 'u') {
            memcpy(escapes, at, 12);
            unsigned long high = strtoul(escapes + 2, NULL, 16);
            if (escapes[6] == '\\' && high >= 0xd800 && high < 0xdc00) {
                unsigned long low = strtoul(escapes + 8, NULL, 16);
                buf_printf(out, "\\U%08lx", 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)));
                at += 12;
                continue;
            }
        }
        buf_add(out, at, len);
        at += len;
    }
}

const struct node *node_parse_yaml(struct node_pool *pool, struct span yaml,
                                   struct node_source source, struct err *err)
{
    struct buf joined = {0};
    json_t *json = json_loadb(yaml.data, yaml.len, 0, NULL);
    if (json) {
        join_surrogates(yaml, &joined);
        yaml = buf_span(&joined);
        json_decref(json);
    }
    struct reader reader = {.input = yaml, .pool = pool, .source = source, .err = err};
    if (!yaml_parser_initialize(&reader.parser))
        abort();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)yaml.data, yaml.len);
    const struct node *root = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    VEC_EACH(anchor, reader.anchors)
        free(anchor->name);
    free(reader.anchors.items);
    buf_wipe(&joined);
    return root;
}
