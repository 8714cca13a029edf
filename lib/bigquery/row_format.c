#include "bigquery/row_format.h"

#include "bigquery/resource.h"

/* Field numbers in google.protobuf.DescriptorProto and FieldDescriptorProto. */
enum {
    MESSAGE_NAME = 1,
    MESSAGE_FIELD = 2,
    FIELD_NAME = 1,
    FIELD_NUMBER = 3,
    FIELD_LABEL = 4,
    FIELD_TYPE = 5,
    FIELD_OPTIONS = 8,
    OPTION_COLUMN_NAME = 454943157,
    LABEL_OPTIONAL = 1,
    LABEL_REPEATED = 3,
};

struct field {
    const char *name;
    uint32_t number;
    enum bq_type type;
    bool repeated;
    bool pseudo; /* sent, but no column of the table */
    const char *description;
};

typedef void field_fn(void *context, const struct field *field);

static void each_field(const struct plan *plan, field_fn *visit, void *context)
{
    VEC_EACH(column, plan->columns) {
        if (!column_is_stored(plan, column))
            continue;
        const struct source_column *source = plan->source && !column->retired
                                                 ? source_column_named(plan->source, column->source)
                                                 : NULL;
        uint32_t number = FIELD_FIRST_COLUMN + (uint32_t)(column - plan->columns.items);
        visit(context,
              &(struct field){column->physical, number, column->conversion.target,
                              column->conversion.repeated, false, source ? source->comment : NULL});
    }
    bool log = plan->storage == STORAGE_LOG;
    const struct field own[] = {
        {log ? COLUMN_OP : "_CHANGE_TYPE", FIELD_OP, BQ_STRING, false, !log, NULL},
        {log ? COLUMN_SEQ : "_CHANGE_SEQUENCE_NUMBER", FIELD_SEQ, BQ_STRING, false, !log, NULL},
        {log ? COLUMN_XID : NULL, FIELD_XID, BQ_INT64, false, false, NULL},
        {log || plan->derived_key ? COLUMN_KEY : NULL, FIELD_KEY, BQ_STRING, false, false, NULL},
        {log ? COLUMN_UNCHANGED : NULL, FIELD_UNCHANGED, BQ_STRING, true, false, NULL},
        {COLUMN_COMMITTED_AT, FIELD_COMMITTED_AT, BQ_TIMESTAMP, false, false, NULL},
        {COLUMN_SYNCED_AT, FIELD_SYNCED_AT, BQ_TIMESTAMP, false, false, NULL},
        {COLUMN_RESCUED, FIELD_RESCUED, BQ_JSON, false, false, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i].name)
            visit(context, &own[i]);
}

static void each_own_field(const struct own_column *columns, size_t count, field_fn *visit,
                           void *context)
{
    for (size_t i = 0; i < count; i++)
        visit(context, &(struct field){.name = columns[i].name,
                                       .number = (uint32_t)i + 1,
                                       .type = columns[i].type,
                                       .pseudo = str_starts_with(columns[i].name, "_CHANGE_")});
}

static bool is_proto_identifier(const char *name)
{
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return name[strspn(name, letters)] == '\0' && strchr(letters + 10, name[0]);
}

static void describe_field(void *context, const struct field *field)
{
    struct buf *out = context;
    size_t begun = wire_begin(out, MESSAGE_FIELD);
    bool plain = is_proto_identifier(field->name);
    char *name = plain ? str_dup(field->name) : str_printf(COLUMN_PREFIX "field_%u", field->number);
    wire_add_bytes(out, FIELD_NAME, span_of(name));
    free(name);
    wire_add_int(out, FIELD_NUMBER, field->number);
    wire_add_int(out, FIELD_LABEL, field->repeated ? LABEL_REPEATED : LABEL_OPTIONAL);
    wire_add_int(out, FIELD_TYPE, bq_type_proto_type(field->type));
    if (!plain) {
        size_t options = wire_begin(out, FIELD_OPTIONS);
        wire_add_bytes(out, OPTION_COLUMN_NAME, span_of(field->name));
        wire_end(out, options);
    }
    wire_end(out, begun);
}

static struct row_format *new_format(void)
{
    struct row_format *format = MEM_NEW(struct row_format);
    format->references = 1;
    wire_add_bytes(&format->descriptor, MESSAGE_NAME, span_of("Row"));
    return format;
}

struct row_format *row_format_new(struct plan *plan, const struct protection *protection)
{
    struct row_format *format = new_format();
    format->plan = plan_ref(plan);
    format->protection = (struct protection){protection->table, strings_copy(&protection->columns)};
    each_field(plan, describe_field, &format->descriptor);
    return format;
}

struct row_format *row_format_own(const struct own_column *columns, size_t count)
{
    struct row_format *format = new_format();
    each_own_field(columns, count, describe_field, &format->descriptor);
    return format;
}

struct row_format *row_format_ref(struct row_format *format)
{
    format->references++;
    return format;
}

void row_format_unref(struct row_format *format)
{
    if (format == NULL || --format->references > 0)
        return;
    plan_unref(format->plan);
    strings_free(&format->protection.columns);
    buf_free(&format->descriptor);
    free(format);
}

static void add_rest_field(void *fields, const struct field *field)
{
    if (field->pseudo)
        return;
    json_t *added =
        json_pack("{s:s, s:s, s:s}", "name", field->name, "type", bq_type_name(field->type), "mode",
                  field->repeated ? "REPEATED" : "NULLABLE");
    if (field->type == BQ_STRING)
        json_object_set_new(added, "collation", json_string(""));
    if (field->description)
        json_object_set_new(added, "description", rest_description(field->description, 1024));
    json_array_append_new(fields, added);
}

json_t *row_format_fields(const struct plan *plan)
{
    json_t *fields = json_array();
    each_field(plan, add_rest_field, fields);
    return fields;
}

json_t *row_format_own_fields(const struct own_column *columns, size_t count)
{
    json_t *fields = json_array();
    each_own_field(columns, count, add_rest_field, fields);
    return fields;
}

static int append_json(const char *data, size_t len, void *out)
{
    buf_add(out, data, len);
    return 0;
}

void row_add_rescued(struct buf *out, const json_t *rescued)
{
    size_t begun = wire_begin(out, FIELD_RESCUED);
    json_dump_callback(rescued, append_json, out, JSON_COMPACT);
    wire_end(out, begun);
}

void rows_stamp(struct buf *rows, int64_t now)
{
    /* Any time between the years 1988 and 4253 takes eight bytes as a varint. */
    char stamp[8];
    for (int i = 0; i < 8; i++)
        stamp[i] = (char)(((uint64_t)now >> (7 * i) & 0x7f) | (i < 7 ? 0x80 : 0));
    struct span rest = buf_span(rows);
    for (struct wire_field row; wire_next(&rest, &row);)
        memcpy((char *)row.bytes.data + ROW_SYNCED_AT, stamp, sizeof stamp);
}
