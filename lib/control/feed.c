/* feed.c: keeps the slot's changes coming: connects, confirms, and reads it again from further
 * back when a parked table has healed. A long backlog comes through SQL, and the rest by stream. */
#include "base/clock.h"
#include "base/units.h"
#include "capture/backlog.h"
#include "capture/stream.h"
#include "control/catch_up.h"
#include "control/parts.h"
#include "state/gap.h"

/* Tables that heal at about the same time share one reading. */
#define REWIND_INTERVAL (500 * MILLISECOND)

enum {
    /* Advancing the slot through SQL reads its WAL once more, so not at every checkpoint. */
    CHECKPOINTS_PER_ADVANCE = 5,
    MOST_DOUBLINGS = 10,
};

struct connect_task {
    struct task task;
    uint64_t from;
    PGconn *conn;
};

struct feed {
    struct pipeline *pipeline;
    struct stream *stream;
    struct connect_task *connecting;
    bool announced, failed;
    int strange_pulses;
    int64_t rewind_at;

    struct catch_up *catch_up;
    bool leaves_stream; /* for SQL, just after a commit */
    uint64_t sql_from;  /* not before the stream has got this far */
    unsigned setbacks;  /* since it last caught up */
    bool advancing;
    int64_t advance_at;
};

static void end_with_gap(void *owner, const struct err *interrupted)
{
    struct pipeline *pipeline = owner;
    struct err err;
    gap_refuse(&err, pipeline->header.gap);
    if (interrupted == NULL)
        pipeline_end(pipeline, &err);
}

void feed_failed(struct pipeline *pipeline, const struct err *cause)
{
    struct err err = *cause;
    pipeline->feed->failed = true;
    if (stream_lost_publication(cause) && strstr(cause->message, "publication")) {
        /* Nothing but the stream shows this one, so the state has to tell `resync`. */
        err_wrap(&err, "the slot holds changes from a time when a publication was missing");
        str_set(&pipeline->header.gap, err.message);
        checkpoint_then(pipeline, end_with_gap, pipeline);
        return;
    }
    /* The next session looks at the slot, and finds out whether it is gone or lost. */
    err.kind = ERR_TRANSIENT;
    err_wrap(&err, "lost the stream");
    pipeline_end(pipeline, &err);
}

static uint64_t lag(const struct pipeline *pipeline)
{
    uint64_t flushed = pipeline->slot.wal_flushed;
    return flushed > pipeline->read.lsn ? flushed - pipeline->read.lsn : 0;
}

static bool may_use_sql(const struct feed *self)
{
    const struct pipeline *pipeline = self->pipeline;
    return !pipeline->settings->catch_up_by_stream && pipeline->read.lsn >= self->sql_from &&
           backlog_is_long(pipeline->settings, pipeline->read.lsn, pipeline->slot.wal_flushed);
}

/* If it is BigQuery that holds the stream up, reading faster would not help. */
static bool is_outrun(const struct feed *self)
{
    const struct pipeline *pipeline = self->pipeline;
    return lag(pipeline) > (uint64_t)pipeline->settings->catch_up_step && may_use_sql(self) &&
           !budget_tight(&pipeline->budget);
}

static bool on_message(void *owner, uint64_t lsn, struct span bytes)
{
    struct feed *self = owner;
    struct pipeline *pipeline = self->pipeline;
    uint64_t before = pipeline->read.lsn;
    if (self->leaves_stream || !router_take(pipeline->router, lsn, bytes))
        return false;
    self->leaves_stream = pipeline->read.lsn > before && is_outrun(self);
    return true;
}

static void on_caught_up(void *owner, uint64_t lsn)
{
    router_caught_up(((struct feed *)owner)->pipeline->router, lsn);
}

static void on_failed(void *owner, const struct err *err)
{
    feed_failed(((struct feed *)owner)->pipeline, err);
}

/* Until no other process holds the slot: the last one takes a moment to notice that it is over. */
static int await_slot(struct pg *pg, struct slot *slot, int64_t patience, struct err *err)
{
    int64_t began = clock_steady();
    for (unsigned tries = 0; slot_read(pg, slot, err) == 0; tries++) {
        if (slot->holder == 0)
            return 0;
        if (clock_steady() - began > patience)
            return err_set(err, ERR_TRANSIENT, "slot \"%s\" is in use", slot_name(pg->settings));
        if (tries == 12)
            log_warning("waiting for process %d to let go of slot \"%s\"", slot->holder,
                        slot_name(pg->settings));
        if (cancel_sleep(pg->cancel, tries < 8 ? MILLISECOND << tries : 200 * MILLISECOND, err) !=
            0)
            break;
    }
    return -1;
}

static int connect_stream(struct job *job, void *tools)
{
    struct connect_task *task = (struct connect_task *)job;
    struct pg *pg = &((struct tools *)tools)->pg;
    struct pg replication = {
        pg->settings, pg->server, pg->cancel, PG_REPLICATION, pg->settings->source_timeout, NULL};
    struct slot slot;
    int rc;
    slot_sql_evict(pg);
    do {
        rc = await_slot(pg, &slot, INT64_MAX, &job->err);
        if (rc == 0)
            rc = slot_start_streaming(&replication, task->from, &job->err);
    } while (rc != 0 && pg_failed_with(&job->err, "55006"));
    /* Asked to start further back than the slot has been confirmed, the server skips in silence. */
    if (rc == 0 && (rc = slot_read(pg, &slot, &job->err)) == 0 && slot.confirmed > task->from)
        rc = err_set(&job->err, ERR_TRANSIENT, "something else has moved the slot");
    if (rc == 0)
        task->conn = replication.conn;
    else
        pg_close(&replication);
    return rc;
}

static void announce(struct feed *self)
{
    const struct pipeline *pipeline = self->pipeline;
    log_write(self->announced ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO,
              "streaming from %s slot=%s tables=%zu", lsn_text(pipeline->read.lsn).text,
              pipeline->header.slot, pipeline->tables.count);
    self->announced = true;
    self->rewind_at = clock_steady() + REWIND_INTERVAL;
}

static void on_connected(struct job *job)
{
    static const struct stream_events events = {on_message, on_caught_up, on_failed};
    struct connect_task *task = (struct connect_task *)job;
    struct pipeline *pipeline = task->task.pipeline;
    struct feed *self = pipeline->feed;
    if (task_is_moot(&task->task)) {
        PQfinish(task->conn);
    } else if (job->result != 0) {
        self->connecting = NULL;
        feed_failed(pipeline, &job->err);
    } else {
        self->connecting = NULL;
        self->strange_pulses = 0;
        pipeline->slot.holder = PQbackendPID(task->conn);
        self->stream = stream_open(pipeline->loop, task->conn, pipeline->settings->source_timeout,
                                   &events, self);
        announce(self);
    }
    free(task);
}

static void on_catch_up_began(void *owner)
{
    struct feed *self = owner;
    announce(self);
    log_info("catching up through SQL: %s behind", units_bytes((int64_t)lag(self->pipeline)).text);
}

/* Whatever went wrong, the stream either gets past it or meets it too, and reports it. */
static void on_catch_up_ended(void *owner, const struct err *reason)
{
    struct feed *self = owner;
    const struct pipeline *pipeline = self->pipeline;
    self->catch_up = NULL;
    if (reason == NULL) {
        self->sql_from = self->setbacks = 0;
        log_info("caught up through SQL to %s", lsn_text(pipeline->read.lsn).text);
        return;
    }
    log_info("catching up by stream: %s", reason->message);
    /* Each try costs the stream a new start, so they get rarer. */
    self->setbacks += self->setbacks < MOST_DOUBLINGS;
    self->sql_from =
        pipeline->read.lsn + ((uint64_t)pipeline->settings->catch_up_step << self->setbacks);
}

static int advance(struct job *job, void *tools)
{
    return slot_advance(&((struct tools *)tools)->pg, ((struct connect_task *)job)->from,
                        &job->err);
}

static void on_advanced(struct job *job)
{
    struct task *task = (struct task *)job;
    if (!task_is_moot(task)) {
        task->pipeline->feed->advancing = false;
        if (job->result != 0)
            log_debug("could not advance the slot: %s", job->err.message);
    }
    free(task);
}

static void confirm_by_sql(struct feed *self)
{
    struct pipeline *pipeline = self->pipeline;
    uint64_t stored = checkpoint_last(pipeline).lsn;
    if (self->advancing || stored <= pipeline->slot.confirmed || clock_steady() < self->advance_at)
        return;
    self->advancing = true;
    self->advance_at =
        clock_steady() + CHECKPOINTS_PER_ADVANCE * pipeline->settings->checkpoint_interval;
    struct connect_task *task = MEM_NEW(struct connect_task);
    task->from = stored;
    pipeline_submit(pipeline, POOL_SLOT, &task->task, advance, on_advanced);
}

static void start_reading(struct feed *self)
{
    static const struct catch_up_events events = {on_catch_up_began, on_catch_up_ended};
    struct pipeline *pipeline = self->pipeline;
    router_reset(pipeline->router);
    if (may_use_sql(self)) {
        self->catch_up = catch_up_start(pipeline, &events, self);
        return;
    }
    self->connecting = MEM_NEW(struct connect_task);
    self->connecting->from = pipeline->read.lsn;
    pipeline_submit(pipeline, POOL_SLOT, &self->connecting->task, connect_stream, on_connected);
}

void feed_stop(struct feed *self)
{
    if (self->connecting)
        job_cancel(&self->connecting->task.job);
    if (self->stream)
        stream_close(self->stream);
    if (self->catch_up)
        catch_up_cancel(self->catch_up);
    self->connecting = NULL;
    self->stream = NULL;
    self->catch_up = NULL;
    self->leaves_stream = false;
}

static void rewind_for_healed(struct feed *self)
{
    struct pipeline *pipeline = self->pipeline;
    if (clock_steady() < self->rewind_at) {
        pipeline_nudge(pipeline, self->rewind_at);
        return;
    }
    pipeline->has_healed = false;
    VEC_EACH(table, pipeline->tables) {
        if (!table_has_healed(*table))
            continue;
        feed_stop(self);
        pipeline->read = table_delivered(*table);
        table_release(*table);
    }
}

void feed_turn(struct pipeline *pipeline)
{
    struct feed *self = pipeline->feed;
    if (pipeline->header.slot == NULL || self->failed)
        return;
    if (pipeline->has_healed)
        rewind_for_healed(self);
    if (self->leaves_stream)
        feed_stop(self);
    if (self->catch_up) {
        confirm_by_sql(self);
        catch_up_turn(self->catch_up);
    } else if (self->stream) {
        stream_confirm(self->stream, checkpoint_last(pipeline).lsn);
        if (stream_is_paused(self->stream) && router_can_go_on(pipeline->router))
            stream_resume(self->stream);
    } else if (self->connecting == NULL) {
        start_reading(self);
    }
}

void feed_note_slot(struct pipeline *pipeline)
{
    struct feed *self = pipeline->feed;
    if (!backlog_is_long(pipeline->settings, pipeline->read.lsn, pipeline->slot.wal_flushed))
        self->sql_from = self->setbacks = 0;
    if (self->stream == NULL || self->failed || stream_is_paused(self->stream))
        return;
    if (pipeline->slot.holder_is_busy)
        stream_excuse_silence(self->stream);
    /* The server may have given up on a connection that looks open from here. One pulse can be
     * older than the stream. */
    self->strange_pulses = pipeline->slot.holder == 0 ? self->strange_pulses + 1 : 0;
    if (self->strange_pulses < 3)
        return;
    struct err err;
    err_set(&err, ERR_TRANSIENT, "the server has closed the connection");
    feed_failed(pipeline, &err);
}

bool feed_is_up(const struct feed *self)
{
    return self->announced && !self->failed;
}

/* The stream's last report may have been lost as it closed. */
static int confirm_last(struct job *job, void *tools)
{
    struct pg *pg = &((struct tools *)tools)->pg;
    struct slot slot;
    if (await_slot(pg, &slot, 2 * SECOND, &job->err) != 0)
        return -1;
    return slot_advance(pg, ((struct connect_task *)job)->from, &job->err);
}

static void on_left(struct job *job)
{
    struct task *task = (struct task *)job;
    if (job->result != 0 && !task_is_moot(task))
        log_warning("could not confirm the last position to the slot: %s", job->err.message);
    pipeline_end(task->pipeline, NULL);
    free(task);
}

void feed_leave(struct pipeline *pipeline)
{
    if (!feed_is_up(pipeline->feed)) {
        pipeline_end(pipeline, NULL);
        return;
    }
    struct connect_task *task = MEM_NEW(struct connect_task);
    task->from = checkpoint_last(pipeline).lsn;
    pipeline_submit(pipeline, POOL_SLOT, &task->task, confirm_last, on_left);
}

struct feed *feed_new(struct pipeline *pipeline)
{
    struct feed *self = MEM_NEW(struct feed);
    self->pipeline = pipeline;
    return self;
}

void feed_free(struct feed *self)
{
    free(self);
}
