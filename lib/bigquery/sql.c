#include "bigquery/sql.h"

#include "plan/plan.h"

static void add_quoted(struct buf *sql, const char *text, char quote)
{
    buf_add_char(sql, quote);
    for (; *text; text++) {
        if (*text == quote || *text == '\\' || (unsigned char)*text < ' ')
            buf_printf(sql, "\\x%02x", *text);
        else
            buf_add_char(sql, *text);
    }
    buf_add_char(sql, quote);
}

void bq_add_name(struct buf *sql, const char *name)
{
    add_quoted(sql, name, '`');
}

void bq_add_table(struct buf *sql, const char *project, const char *dataset, const char *table)
{
    char *path = str_printf("%s.%s.%s", project, dataset, table);
    add_quoted(sql, path, '`');
    free(path);
}

void bq_add_string(struct buf *sql, const char *text)
{
    add_quoted(sql, text, '\'');
}

void bq_add_member(struct buf *sql, const char *name, const char *value)
{
    char *label = str_printf("\"%s\":", name);
    buf_add_str(sql, ",\n    CONCAT(");
    bq_add_string(sql, label);
    buf_printf(sql, ", NULLIF(TO_JSON_STRING(%s), 'null'))", value);
    free(label);
}

char *bq_rescued(const char *physical)
{
    struct buf sql = {0};
    buf_add_str(&sql, COLUMN_RESCUED "[");
    bq_add_string(&sql, physical);
    buf_add_char(&sql, ']');
    return buf_take(&sql);
}
