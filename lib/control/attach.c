/* attach.c: how a session begins: the lock, the epoch, the state, and whether the slot goes on
 * from where the state stops. In that order. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "control/parts.h"
#include "postgres/publication.h"
#include "postgres/wal.h"
#include "record/charset.h"
#include "state/gap.h"

struct attachment {
    struct task task;
    struct pg_server server;
    struct state state;
    struct slot slot;
    struct history history;
    char *database;
    int64_t epoch;
    uint64_t goal;
    struct cancel delivered;
};

int64_t supervisor_lock_key(const struct settings *settings)
{
    return (int64_t)(hash_text(hash_text(0, "pgbq"), settings->name) >> 1);
}

static void deliver_standby(void *letter)
{
    struct pipeline *pipeline = letter;
    if (pipeline->phase == PHASE_ATTACHING)
        pipeline->phase = PHASE_STANDBY;
    pipeline->has_run = true;
}

static int take_lock(struct pipeline *pipeline, struct pg *pg, struct err *err)
{
    const struct settings *settings = pipeline->settings;
    char *sql = str_printf("SET idle_session_timeout = %" PRId64
                           "; SELECT pg_try_advisory_lock(%" PRId64 ")",
                           settings->source_timeout / MILLISECOND, supervisor_lock_key(settings));
    int taken = 0;
    /* A process that was just killed holds it until the server notices. */
    for (unsigned tries = 0; taken == 0; tries++) {
        PGresult *result = pg_command(pg, sql, err);
        taken = result ? pg_bool(result, 0, 0) : -1;
        PQclear(result);
        if (taken == 0 && tries == 5 && pipeline->options.errand != ERRAND_RESYNC) {
            log_info("waiting for another instance of pipeline \"%s\" to stop", settings->name);
            mailbox_post(pipeline->mailbox, deliver_standby, pipeline);
        }
        if (taken == 0 && tries == 15 && pipeline->options.errand == ERRAND_RESYNC) {
            err_set(err, ERR_FAILED, "pipeline \"%s\" is running somewhere else", settings->name);
            taken = err_hint(err, "Run the command there, as the daemon's user; or stop it first.");
        }
        if (taken == 0)
            taken = cancel_sleep(pg->cancel, (tries < 5 ? 20 : 200) * MILLISECOND, err);
    }
    free(sql);
    return taken > 0 ? 0 : -1;
}

static int identify(struct attachment *self, struct pg *pg, struct pg *replication,
                    uint32_t known_timeline, struct err *err)
{
    bool streams = publication_needed(pg->settings);
    PGresult *result =
        pg_query(pg, err,
                 streams ? "SELECT oid FROM pg_database WHERE datname = current_database()"
                         : "SELECT oid, system_identifier FROM pg_database,"
                           " pg_control_system() WHERE datname = current_database()",
                 NULL);
    if (result == NULL)
        return -1;
    str_set(&self->database, pg_text(result, 0, 0));
    if (!streams)
        snprintf(self->history.system, sizeof self->history.system, "%s", pg_text(result, 0, 1));
    PQclear(result);
    return streams ? slot_identify(replication, known_timeline, &self->history, err) : 0;
}

static int check_slot(const struct attachment *self, const struct settings *settings,
                      struct err *err)
{
    const char *name = slot_name(settings);
    if (self->slot.exists && !self->slot.usable) {
        err_set(err, ERR_CONFIG, "slot \"%s\" is not a pgoutput slot of this database", name);
        return err_hint(err, "Slot names are shared by all databases: choose another \"%s\".",
                        settings->slot ? "slot" : "name");
    }
    if (settings->slot == NULL && self->slot.exists && self->state.header.slot == NULL) {
        err_set(err, ERR_CONFIG, "slot \"%s\" exists, but dataset %s holds no state for it", name,
                settings->state_dataset);
        return err_hint(err, "If it is another pipeline's, choose another \"name\". If it is left "
                             "over, remove it with: pgbq drop");
    }
    return guard_check_synchronous(&self->slot, err);
}

/* A standby replays from its last restart point, and may not be back where it was yet. */
static bool standby_is_catching_up(const struct attachment *self)
{
    const struct header *header = &self->state.header;
    return self->server.standby && self->slot.exists &&
           header->stored.lsn > self->slot.wal_flushed &&
           str_equal(header->system, self->history.system);
}

static int bridge_gap(struct attachment *self, struct pg *pg, const char *gap, struct err *err)
{
    const struct pipeline *pipeline = self->task.pipeline;
    const struct resync_request *resync = pipeline->options.resync;
    if (resync == NULL || !resync->all)
        return gap_refuse(err, gap);
    log_info("starting afresh after a gap: %s", gap);
    if (self->slot.exists && publication_needed(pg->settings)) {
        /* A DBA's slot stays, and passes over what it can no longer decode. */
        int rc = pg->settings->slot == NULL ? slot_drop(pg, err)
                 : self->slot.lost          ? 0
                                            : slot_advance(pg, self->slot.wal_flushed, err);
        if (rc != 0)
            return -1;
    }
    resync_after_gap(&self->state, resync->no_copy);
    return 0;
}

static int stop_streaming(struct attachment *self, struct pg *pg, struct err *err)
{
    struct header *header = &self->state.header;
    if (str_equal(header->slot, pg->settings->name) && pg->settings->slot == NULL) {
        log_info("dropping slot \"%s\": no table is captured from the log any more", header->slot);
        if ((self->slot.exists && slot_drop(pg, err) != 0) ||
            (pg->settings->publication == NULL && publication_drop_own(pg, err) != 0))
            return -1;
    }
    str_set(&header->slot, NULL);
    header->stored = (struct progress){0};
    return 0;
}

static int judge(struct attachment *self, struct pg *pg, struct err *err)
{
    const struct settings *settings = pg->settings;
    struct header *header = &self->state.header;
    bool streams = publication_needed(settings);
    if (streams && check_slot(self, settings, err) != 0)
        return -1;
    if (!self->state.found && self->task.pipeline->options.resync) {
        err_set(err, ERR_FAILED, "dataset %s holds no state for pipeline \"%s\"",
                settings->state_dataset, settings->name);
        return err_hint(err, "There is nothing to copy again: start with \"pgbq run\".");
    }
    if (streams && standby_is_catching_up(self) && !self->task.pipeline->options.resync)
        return err_set(err, ERR_TRANSIENT,
                       "the standby has not replayed up to the stored position");
    const char *gap = gap_in_history(header, &self->history, self->database);
    if (gap == NULL && streams)
        gap = gap_in_slot(header, &self->slot);
    if (gap && bridge_gap(self, pg, gap, err) != 0)
        return -1;
    if (!streams && header->slot && stop_streaming(self, pg, err) != 0)
        return -1;

    header->era = header->era ? header->era : 1;
    header->timeline = self->history.timeline;
    header->survives_failover = self->slot.survives_failover || self->server.standby;
    str_set(&header->system, self->history.system);
    str_set(&header->database, self->database);
    str_set(&header->slot, streams ? slot_name(settings) : NULL);
    return 0;
}

static int read_state(struct attachment *self, struct tools *tools, struct pg *replication,
                      struct err *err)
{
    const struct pipeline *pipeline = self->task.pipeline;
    struct settings *settings = pipeline->settings;
    const struct resync_request *resync = pipeline->options.resync;
    if (identify(self, &tools->pg, replication, 0, err) != 0)
        return -1;
    uint64_t source = hash_text(hash_text(0, self->history.system), self->database);
    /* BigQuery may be slow, or down. The lock's connection is not idle for lack of a pulse. */
    if (pg_run(&tools->pg, "SET idle_session_timeout = '5min'", err) != 0 ||
        store_raise_epoch(tools->rest, settings, source, resync && resync->all, &self->epoch,
                          err) != 0)
        return -1;
    if (self->epoch == 0)
        return gap_refuse(err, GAP_OTHER_SOURCE);
    if (store_read(tools->rest, settings, &self->state, err) != 0 ||
        store_ensure_freshness_view(tools->rest, settings, err) != 0)
        return -1;
    char *sql =
        str_printf("SET idle_session_timeout = %" PRId64, settings->source_timeout / MILLISECOND);
    int rc = pg_run(&tools->pg, sql, err);
    free(sql);
    uint32_t known = self->state.header.timeline;
    if (rc == 0 && known != 0 && known != self->history.timeline)
        rc = identify(self, &tools->pg, replication, known, err);
    return rc;
}

static int attach(struct attachment *self, struct tools *tools, struct err *err)
{
    struct pipeline *pipeline = self->task.pipeline;
    struct pg *pg = &tools->pg;
    pg->server = NULL;
    pg->timeout = pipeline->settings->source_timeout;
    if (pg_describe_server(pg, &self->server, err) != 0)
        return -1;
    pg->server = &self->server;
    if (!charset_supported(self->server.encoding)) {
        err_set(err, ERR_CONFIG, "cannot read a database in encoding %s", self->server.encoding);
        return err_hint(err, "Install the C library's iconv modules, or move the data to UTF8.");
    }
    struct pg replication = {pg->settings,   pg->server,  pg->cancel,
                             PG_REPLICATION, pg->timeout, NULL};
    int rc = take_lock(pipeline, pg, err);
    if (rc == 0)
        rc = read_state(self, tools, &replication, err);
    pg_close(&replication);

    struct moment now = {0};
    if (rc == 0 && pipeline->options.errand == ERRAND_RUN_ONCE && publication_needed(pg->settings))
        rc = wal_settle(pg, &now, err);
    self->goal = now.lsn;
    if (rc == 0)
        rc = slot_read(pg, &self->slot, err);
    return rc == 0 ? judge(self, pg, err) : -1;
}

static void deliver_attached(void *letter)
{
    struct attachment *self = letter;
    struct pipeline *pipeline = self->task.pipeline;
    if (pipeline->phase <= PHASE_STANDBY) {
        pipeline->server = self->server;
        pipeline->slot = self->slot;
        pipeline->epoch = self->epoch;
        pipeline->goal = self->goal;
        pipeline_attached(pipeline, &self->state);
    }
    cancel_request(&self->delivered);
}

static int run(struct job *job, void *context)
{
    struct attachment *self = (struct attachment *)job;
    struct tools *tools = context;
    if (attach(self, tools, &job->err) != 0)
        return -1;
    mailbox_post(self->task.pipeline->mailbox, deliver_attached, self);
    if (cancel_poll(tools->pg.cancel, self->delivered.fd, POLLIN, DAY, &job->err) < 0)
        return -1;
    guard_watch(&self->task, &tools->pg, &job->err);
    if (job->err.kind != ERR_CONFIG)
        job->err.kind = ERR_TRANSIENT;
    return err_wrap(&job->err, "lost the source");
}

static void done(struct job *job)
{
    struct attachment *self = (struct attachment *)job;
    struct pipeline *pipeline = self->task.pipeline;
    pipeline_end(pipeline, &job->err);
    if (pipeline->server.host == NULL)
        pg_server_free(&self->server);
    state_free(&self->state);
    cancel_close(&self->delivered);
    free(self->database);
    free(self);
}

void attach_start(struct pipeline *pipeline)
{
    struct attachment *self = MEM_NEW(struct attachment);
    cancel_init(&self->delivered);
    pipeline_submit(pipeline, POOL_GUARD, &self->task, run, done);
}
