#include "state/format.h"

#include "state/codec.h"

/* A member's name here is its name in the stored state: renaming one needs a migration. */
#define MEMBER(kind, name, detail, size)                                                           \
    {                                                                                              \
#name, MEMBER_##kind, offsetof(OWNER, name), detail, size                                  \
    }
#define PLAIN(kind, name) MEMBER(kind, name, NULL, 0)
#define NESTED(name, members) MEMBER(STRUCT, name, members, 0)
#define CHOICE(name, names) MEMBER(ENUM, name, names, 0)
#define LIST(name, kind, members)                                                                  \
    MEMBER(LIST, name, (&(const struct member){"", MEMBER_##kind, 0, members, 0}),                 \
           sizeof(*((OWNER *)0)->name.items))
#define END                                                                                        \
    {                                                                                              \
        0                                                                                          \
    }

static const char *const modes[] = {"merge", "append", NULL};
static const char *const captures[] = {"log", "full", "watermark", "xmin", NULL};
static const char *const storages[] = {"cdc", "log", NULL};
static const char *const identities[] = {"key", "row", "none", NULL};
static const char *const treatments[] = {"sent", "hashed", "withheld", NULL};
static const char *const arrivals[] = {"empty", "with_rows", "with_changes", "new", NULL};
static const char *const copy_kinds[] = {"none", "fill", "refresh", "sweep", "rebuild", NULL};

/* clang-format off */
#define OWNER struct form
static const struct member form_members[] = {
    PLAIN(STRING, name), PLAIN(UINT32, type_oid), PLAIN(INT32, typmod), PLAIN(INT64, until), END};
#undef OWNER

#define OWNER struct plan_column
static const struct member column_members[] = {
    PLAIN(STRING, source), PLAIN(STRING, alias), PLAIN(STRING, name), PLAIN(STRING, physical),
    PLAIN(CONVERSION, conversion), CHOICE(treatment, treatments), PLAIN(BOOL, retired),
    PLAIN(BOOL, computed), PLAIN(BOOL, toastable), PLAIN(INT32, attnum), PLAIN(UINT32, type_oid),
    PLAIN(INT32, typmod), PLAIN(UINT32, version), PLAIN(INT64, spelling), PLAIN(INT64, expression),
    PLAIN(INT64, since), PLAIN(INT64, steady_since), PLAIN(BOOL, veiled),
    LIST(former, STRUCT, form_members), END};
#undef OWNER

#define OWNER struct plan_part
static const struct member part_members[] = {
    PLAIN(UINT32, oid), PLAIN(UINT32, filenode), PLAIN(INT64, membership), PLAIN(BOOL, leaf),
    PLAIN(INT64, attachment), PLAIN(BOOL, empty), PLAIN(INT64, since), PLAIN(INT64, until),
    LIST(key, UINT32, NULL), PLAIN(INT64, key_indexes), PLAIN(UINT32, version),
    PLAIN(UINT32, joined_by), CHOICE(arrival, arrivals), END};
#undef OWNER

#define OWNER struct plan
static const struct member plan_members[] = {
    PLAIN(UINT32, oid), PLAIN(INT32, last_attnum), PLAIN(INT64, naming),
    PLAIN(STRING, dataset), PLAIN(STRING, name), PLAIN(STRING, current_name),
    PLAIN(STRING, history_name), CHOICE(mode, modes), CHOICE(capture, captures),
    CHOICE(storage, storages), CHOICE(identity, identities), PLAIN(BOOL, keeps_history),
    PLAIN(BOOL, soft_deletes), PLAIN(BOOL, datastream), PLAIN(BOOL, derived_key),
    PLAIN(BOOL, key_per_part), LIST(key, UINT32, NULL), PLAIN(INT64, lenient_until),
    PLAIN(POSITION, keyed_from), PLAIN(BOOL, veils_deletes),
    PLAIN(INT64, selection), PLAIN(INT64, hash_key), PLAIN(STRING, partition_column),
    PLAIN(STRING, partition_grain), LIST(cluster_columns, STRING, NULL), PLAIN(STRING, kms_key),
    LIST(columns, STRUCT, column_members), LIST(parts, STRUCT, part_members), END};
#undef OWNER

#define OWNER struct progress
static const struct member progress_members[] = {PLAIN(INT64, lsn), PLAIN(INT64, time), END};
#undef OWNER

#define OWNER struct header
static const struct member header_members[] = {
    PLAIN(STRING, system), PLAIN(STRING, database), PLAIN(UINT32, timeline),
    PLAIN(BOOL, survives_failover), PLAIN(UINT32, era), PLAIN(STRING, slot),
    NESTED(stored, progress_members), PLAIN(STRING, horizon), PLAIN(STRING, gap),
    PLAIN(INT64, surveyed_at), LIST(detached, UINT32, NULL), END};
#undef OWNER

#define OWNER struct table_name
static const struct member name_members[] = {PLAIN(STRING, dataset), PLAIN(STRING, table), END};
#undef OWNER

#define OWNER struct retired_table
static const struct member retired_members[] = {
    NESTED(name, name_members), PLAIN(INT64, nonce), PLAIN(INT64, drop_at), END};
#undef OWNER

#define OWNER struct protection
static const struct member protection_members[] = {
    PLAIN(BOOL, table), LIST(columns, STRING, NULL), END};
#undef OWNER

#define OWNER struct leaf_progress
static const struct member leaf_members[] = {
    PLAIN(UINT32, oid), PLAIN(UINT32, filenode), PLAIN(UINT32, next_page), PLAIN(BOOL, done), END};
#undef OWNER

#define OWNER struct copy_debt
static const struct member copy_members[] = {
    CHOICE(kind, copy_kinds), LIST(fill, UINT32, NULL), PLAIN(STRING, cause), PLAIN(INT64, since),
    PLAIN(BOOL, held), PLAIN(BOOL, routine), PLAIN(POSITION, at), PLAIN(INT64, time),
    LIST(leaves, STRUCT, leaf_members), LIST(committing, STRING, NULL), END};
#undef OWNER

#define OWNER struct log_mark
static const struct member mark_members[] = {
    PLAIN(POSITION, position), PLAIN(INT64, committed_at), END};
#undef OWNER

#define OWNER struct run
static const struct member run_members[] = {
    PLAIN(INT64, started_at), PLAIN(INT64, duration), PLAIN(INT64, rows), PLAIN(STRING, error), END};
#undef OWNER

#define OWNER struct entry
static const struct member entry_members[] = {
    PLAIN(UINT32, id), PLAIN(STRING, schema), PLAIN(STRING, table), PLAIN(BOOL, dropped),
    PLAIN(UINT32, former_oid), PLAIN(STRING, former_title),
    PLAIN(BOOL, adopt), PLAIN(UINT32, generation), PLAIN(INT64, nonce), PLAIN(BOOL, created),
    PLAIN(UINT32, known_columns), PLAIN(BOOL, born), PLAIN(POSITION, birth), PLAIN(BOOL, filled),
    PLAIN(INT64, settled_from), NESTED(predecessor, name_members),
    PLAIN(BOOL, predecessor_protected), PLAIN(BOOL, carrying), LIST(carry, STRING, NULL),
    PLAIN(BOOL, purging), PLAIN(BOOL, tainted),
    PLAIN(INT64, shown), PLAIN(UINT32, shown_generation),
    LIST(shown_views, STRUCT, name_members), LIST(retired, STRUCT, retired_members),
    LIST(archives, STRUCT, name_members), LIST(purged, STRING, NULL),
    LIST(former_datasets, STRING, NULL),
    NESTED(protection, protection_members), NESTED(copy, copy_members), PLAIN(POSITION, copied_at),
    PLAIN(POSITION, rebuilt_at), PLAIN(POSITION, refreshed_at),
    NESTED(newly_protected, protection_members), PLAIN(BOOL, outdated),
    PLAIN(BOOL, had_rows), PLAIN(INT64, sweep_before), PLAIN(UINT32, doubted_xid),
    PLAIN(INT64, doubted_until), PLAIN(UINT32, truncate_xid), PLAIN(STRING, stream),
    PLAIN(INT64, offset), NESTED(mark, mark_members), PLAIN(STRING, cursor),
    PLAIN(STRING, next_cursor), PLAIN(INT64, last_run), PLAIN(INT64, last_reconcile),
    PLAIN(INT64, updates), LIST(runs, STRUCT, run_members), CHOICE(state, table_state_names),
    PLAIN(STRING, cause), PLAIN(INT64, complete_at), PLAIN(INT64, rescued), PLAIN(INT64, rejected),
    PLAIN(INT64, max_staleness), END};
#undef OWNER
/* clang-format on */

static char *dump(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text;
}

char *format_header(const struct header *header)
{
    json_t *json = codec_encode(header_members, header);
    json_object_set_new(json, "format", json_integer(STATE_FORMAT_VERSION));
    return dump(json);
}

char *format_entry(const struct entry *entry)
{
    return dump(codec_encode(entry_members, entry));
}

char *format_plan(const struct plan *plan)
{
    return dump(codec_encode(plan_members, plan));
}

static int refuse(struct err *err)
{
    err_set(err, ERR_FAILED, "cannot read the pipeline's state: a row is not as pgbq writes it");
    return err_hint(err, "Undo any change made to _pgbq_state by hand, as with time travel.");
}

static int parse(const struct member *members, const char *text, void *object, struct err *err)
{
    json_t *json = json_loads(text, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(json, "format"));
    bool parsed = version <= STATE_FORMAT_VERSION && codec_decode(members, json, object);
    json_decref(json);
    if (version <= STATE_FORMAT_VERSION)
        return parsed ? 0 : refuse(err);
    err_set(err, ERR_CONFIG, "cannot read the pipeline's state: a later release wrote it");
    return err_hint(err, "Run a pgbq that reads state format %lld.", version);
}

int parse_header(const char *text, struct header *header, struct err *err)
{
    return parse(header_members, text, header, err);
}

int parse_entry(const char *text, struct entry *entry, struct err *err)
{
    if (parse(entry_members, text, entry, err) != 0)
        return -1;
    return entry->schema && entry->table ? 0 : refuse(err);
}

static bool key_is_sound(const struct plan *plan, const struct key *key)
{
    VEC_EACH(index, *key)
        if (*index >= plan->columns.count)
            return false;
    return true;
}

int parse_plan(const char *text, struct settings *settings, struct entry *entry, struct err *err)
{
    struct plan *plan = entry->plan = plan_new(settings, entry->schema, entry->table);
    if (parse(plan_members, text, plan, err) != 0)
        return -1;
    bool sound = plan->dataset && plan->name && key_is_sound(plan, &plan->key);
    VEC_EACH(part, plan->parts)
        sound &= key_is_sound(plan, &part->key) && plan_part_find(plan, part->oid) == part;
    VEC_EACH(column, plan->columns)
        sound &= column->source && (column->retired || column->attnum <= plan->last_attnum);
    return sound ? 0 : refuse(err);
}
