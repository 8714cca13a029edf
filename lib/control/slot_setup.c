/* slot_setup.c: creates the publications and the slot, or takes over a DBA's, before the first
 * copy. */
#include "control/parts.h"
#include "postgres/publication.h"

struct slot_task {
    struct task task;
    struct slot slot;
};

/* The publications come first: a slot cannot decode WAL from before they existed. */
static int create_slot(struct job *job, void *tools)
{
    struct slot *slot = &((struct slot_task *)job)->slot;
    struct pg *pg = &((struct tools *)tools)->pg;
    const char *name = slot_name(pg->settings);
    struct err *err = &job->err;
    if (publication_ensure(pg, err) != 0 || slot_read(pg, slot, err) != 0)
        return -1;
    if (pg->settings->slot && (!slot->exists || slot->lost)) {
        err_set(err, ERR_CONFIG, "slot \"%s\" %s", name, slot->lost ? "is lost" : "does not exist");
        return err_hint(err, "Have a DBA create it anew for pgoutput, after the publication; or "
                             "unset \"slot\" for pgbq's own.");
    }
    if (slot->exists && slot->lost && slot_drop(pg, err) != 0)
        return -1;
    /* One that a killed pgbq was still creating has no position, and is about to go. */
    if (slot->exists && !slot->lost && slot->confirmed == 0)
        return err_set(err, ERR_TRANSIENT, "slot \"%s\" is being created", name);
    /* A DBA's slot may be older than pgbq's own publications. */
    if (slot->exists && !slot->lost && pg->settings->slot && !pg->settings->publication)
        return slot_advance(pg, slot->wal_flushed, err) == 0 ? slot_read(pg, slot, err) : -1;
    if (slot->exists && !slot->lost)
        return 0;
    log_info("creating slot \"%s\", once the transactions that are open have ended", name);
    int rc = slot_create(pg, err) == 0 ? slot_read(pg, slot, err) : -1;
    pg_close(pg);
    return rc;
}

static void on_slot_created(struct job *job)
{
    struct slot_task *task = (struct slot_task *)job;
    struct pipeline *pipeline = task->task.pipeline;
    if (job->result != 0) {
        pipeline_end(pipeline, &job->err);
    } else if (!task_is_moot(&task->task)) {
        pipeline->slot = task->slot;
        pipeline->header.survives_failover |= task->slot.survives_failover;
        pipeline_slot_created(pipeline, task->slot.confirmed);
    }
    free(task);
}

void slot_setup_start(struct pipeline *pipeline)
{
    struct slot_task *task = MEM_NEW(struct slot_task);
    pipeline_submit(pipeline, POOL_SLOT, &task->task, create_slot, on_slot_created);
}
