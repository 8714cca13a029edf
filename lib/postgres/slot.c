#include "postgres/slot.h"

#include <stdio.h>

#include "postgres/publication.h"
#include "postgres/quote.h"
#include "postgres/wal.h"
#include "record/position.h"

const char *slot_name(const struct settings *settings)
{
    return settings->slot ? settings->slot : settings->name;
}

static const char read_slot[] =
    "SELECT s.slot_name IS NOT NULL, s.plugin = 'pgoutput' AND s.database = current_database(),"
    " s.wal_status = 'lost' OR j ->> 'invalidation_reason' IS NOT NULL"
    "  OR j ->> 'conflicting' = 'true',"
    " s.active_pid, s.confirmed_flush_lsn, s.restart_lsn, coalesce(s.safe_wal_size, -1),"
    " j ->> 'failover' = 'true' AND current_setting('synchronized_standby_slots', true) <> '',"
    " CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
    "  ELSE pg_current_wal_flush_lsn() END, " WAL_TIME ", pg_is_in_recovery(),"
    " ARRAY['*', lower(current_setting('application_name'))] && regexp_split_to_array("
    "  lower(current_setting('synchronous_standby_names')), '[ ,()\"]+')"
    "  AND current_setting('synchronous_standby_names') <> '' AND NOT pg_is_in_recovery(),"
    " (SELECT coalesce(wait_event_type, '') NOT IN ('Client', 'Activity') AND state IS NOT NULL"
    "  FROM pg_stat_get_activity(coalesce(s.active_pid, 0)))"
    " FROM (SELECT) one LEFT JOIN pg_replication_slots s ON s.slot_name = $1, to_jsonb(s) j";

int slot_read(struct pg *pg, struct slot *slot, struct err *err)
{
    PGresult *result = pg_query(pg, err, read_slot, slot_name(pg->settings), NULL);
    if (result == NULL)
        return -1;
    *slot = (struct slot){
        .exists = pg_bool(result, 0, 0),
        .usable = pg_bool(result, 0, 1),
        .lost = pg_bool(result, 0, 2),
        .holder = (int)pg_int(result, 0, 3),
        .holder_is_busy = pg_bool(result, 0, 12),
        .confirmed = pg_lsn(result, 0, 4),
        .restart = pg_lsn(result, 0, 5),
        .safe_bytes = pg_int(result, 0, 6),
        .survives_failover = pg_bool(result, 0, 7),
        .wal_flushed = pg_lsn(result, 0, 8),
        .time = pg_int(result, 0, 9),
        .standby = pg_bool(result, 0, 10),
        .would_be_synchronous = pg_bool(result, 0, 11),
    };
    PQclear(result);
    return 0;
}

static int call(struct pg *pg, const char *sql, const char *argument, struct err *err)
{
    PGresult *result = pg_query(pg, err, sql, slot_name(pg->settings), argument, NULL);
    bool called = result != NULL;
    PQclear(result);
    return called ? 0 : -1;
}

/* Creating a slot waits on the lock of every open transaction, for as long as that takes. */
static int without_lock_timeout(struct pg *pg, struct err *err)
{
    return pg_run(pg, "SET lock_timeout = 0", err);
}

static int explain_creation(struct err *err)
{
    if (pg_failed_with(err, "53400"))
        return err_hint(err, "Raise max_replication_slots, or drop a slot that is not in use.");
    if (err->kind == ERR_DENIED)
        return err_hint(err, "Give the role the REPLICATION attribute; \"pgbq check\" says how.");
    if (pg_failed_with(err, "55000"))
        return err_hint(err, "Set wal_level = logical and restart; \"pgbq check\" says how.");
    return -1;
}

int slot_create(struct pg *pg, struct err *err)
{
    bool failover = pg->server->version >= 170000 && !pg->server->standby;
    if (without_lock_timeout(pg, err) == 0 &&
        call(pg,
             failover
                 ? "SELECT pg_create_logical_replication_slot($1, 'pgoutput', failover => true)"
                 : "SELECT pg_create_logical_replication_slot($1, 'pgoutput')",
             NULL, err) == 0)
        return 0;
    err_wrap(err, "cannot create slot \"%s\"", slot_name(pg->settings));
    return explain_creation(err);
}

int slot_drop(struct pg *pg, struct err *err)
{
    return call(pg, "SELECT pg_drop_replication_slot($1)", NULL, err);
}

int slot_advance_named(struct pg *pg, const char *name, uint64_t lsn, struct err *err)
{
    PGresult *result = pg_query(
        pg, err,
        "SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn) FROM pg_replication_slots"
        " WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn",
        name, lsn_text(lsn).text, NULL);
    bool advanced = result != NULL;
    PQclear(result);
    return advanced ? 0 : -1;
}

int slot_advance(struct pg *pg, uint64_t lsn, struct err *err)
{
    return slot_advance_named(pg, slot_name(pg->settings), lsn, err);
}

void slot_catch_warning(void *context, const PGresult *notice)
{
    struct err *err = context;
    /* A wait for a standby that is down gives a warning with the same code. */
    if (!str_equal(PQresultErrorField(notice, PG_DIAG_SQLSTATE), "55000") ||
        !str_equal(PQresultErrorField(notice, PG_DIAG_SOURCE_FILE), "pgoutput.c"))
        return;
    err_set(err, ERR_FAILED, "%s", PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
    memcpy(err->sqlstate, "42704", sizeof err->sqlstate);
}

static int read_switch_point(struct pg *replication, uint32_t known, struct history *history,
                             struct err *err)
{
    char command[40];
    snprintf(command, sizeof command, "TIMELINE_HISTORY %u", history->timeline);
    PGresult *result = pg_command(replication, command, err);
    if (result == NULL)
        return -1;
    for (const char *line = pg_text(result, 0, 1); line; line = strchr(line + 1, '\n')) {
        char *rest;
        if (strtoul(line, &rest, 10) == known && *rest == '\t')
            history->left_at = lsn_parse(rest + 1);
    }
    PQclear(result);
    return 0;
}

int slot_identify(struct pg *replication, uint32_t known_timeline, struct history *history,
                  struct err *err)
{
    PGresult *result = pg_command(replication, "IDENTIFY_SYSTEM", err);
    if (result == NULL && pg_failed_with(err, "42601")) {
        err_set(err, ERR_CONFIG, "cannot replicate through a connection pooler");
        return err_hint(err, "Use a direct connection to PostgreSQL in \"source\".");
    }
    if (result == NULL)
        return -1;
    *history = (struct history){.timeline = (uint32_t)pg_int(result, 0, 1)};
    snprintf(history->system, sizeof history->system, "%s", pg_text(result, 0, 0));
    PQclear(result);
    if (known_timeline == 0 || history->timeline <= known_timeline)
        return 0;
    return read_switch_point(replication, known_timeline, history, err);
}

int slot_start_streaming(struct pg *replication, uint64_t from, struct err *err)
{
    struct buf command = {0};
    buf_add_str(&command, "START_REPLICATION SLOT ");
    sql_add_name(&command, slot_name(replication->settings));
    buf_printf(&command, " LOGICAL %s (proto_version '1', publication_names ", lsn_text(from).text);
    publication_add_option(&command, replication->settings);
    buf_add_char(&command, ')');
    int rc = without_lock_timeout(replication, err);
    if (rc == 0)
        rc = pg_run(replication, buf_str(&command), err);
    buf_free(&command);
    return rc;
}

int slot_export_snapshot(struct pg *replication, uint64_t *lsn, char **snapshot, struct err *err)
{
    if (without_lock_timeout(replication, err) != 0)
        return -1;
    char *command = str_printf("CREATE_REPLICATION_SLOT %s_copy%d TEMPORARY LOGICAL pgoutput"
                               " EXPORT_SNAPSHOT",
                               replication->settings->name, PQbackendPID(replication->conn));
    PGresult *result = pg_command(replication, command, err);
    free(command);
    if (result == NULL) {
        err_wrap(err, "could not create a temporary slot for a copy");
        return explain_creation(err);
    }
    *lsn = pg_lsn(result, 0, 1);
    *snapshot = str_dup(pg_text(result, 0, 2));
    PQclear(result);
    return 0;
}
