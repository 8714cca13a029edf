#include "control/lifecycle.h"

static enum step step_to_write(const struct situation *now)
{
    if (now->is_log && now->log_phase == LOG_UNFENCED)
        return STEP_FENCE;
    if (!now->provisioned)
        return STEP_PROVISION;
    if (now->is_log && now->log_phase == LOG_FENCED)
        return STEP_FIND_MARK;
    if (now->is_log && now->log_phase == LOG_MARKED)
        return STEP_CREATE_STREAM;
    return STEP_OPEN;
}

enum step lifecycle_step(const struct situation *now)
{
    if (now->busy || now->unsaved || !now->workable)
        return STEP_NONE;
    if (now->has_rows && !(now->writer_open && now->provisioned))
        return step_to_write(now);
    if (now->stopping)
        return STEP_NONE;

    /* History moves only once nothing more can be added to it. */
    if (now->carrying)
        return now->log_phase == LOG_UNFENCED ? STEP_FENCE : STEP_PROVISION;
    bool shows = now->whole && now->views_outdated;
    if (now->audit_due || (!now->provisioned && (now->copy_owed || now->copying || shows)))
        return STEP_PROVISION;
    if (now->purging)
        return now->is_log && now->log_phase == LOG_UNFENCED ? STEP_FENCE : STEP_PURGE;
    if (now->copy_owed && !now->sink_stalled)
        return now->committing ? STEP_COMMIT : STEP_COPY;
    if (now->whole && now->sweep_owed)
        return STEP_SWEEP;
    if (shows)
        return STEP_SHOW;
    return now->drop_due ? STEP_DROP : STEP_NONE;
}
