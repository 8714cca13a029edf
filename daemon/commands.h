/* commands.h: the commands, one to a file. Each logs its own failure, and returns the exit status.
 * The invocation and the settings are borrowed. */
#pragma once

#include <jansson.h>

#include "config/invocation.h"
#include "control/supervisor.h"

int command_check(const struct invocation *invocation, struct settings *settings);
int command_run(const struct invocation *invocation, struct settings *settings);
int command_status(const struct invocation *invocation, struct settings *settings);
int command_verify(const struct invocation *invocation, struct settings *settings);
int command_resync(const struct invocation *invocation, struct settings *settings);
int command_drop(const struct invocation *invocation, struct settings *settings);
int command_selftest(const struct invocation *invocation, struct settings *settings);

/* Logs the failure, and returns its exit status. */
int command_fail(const struct err *err);

/* `run --once` as a step of another command. *stopped says whether it was told to stop. */
int run_once(const struct invocation *invocation, struct settings *settings, bool *stopped);

/* Hands the request to the running daemon, or else stores it for the next run. Returns once it is
 * stored, not once the tables are copied. */
int resync_perform(struct settings *settings, const struct resync_request *request);

/* The snapshot (see state/snapshot.h) of the daemon on the control socket, which the caller
 * releases; NULL if none answers, or only a standby. */
json_t *daemon_snapshot(const struct settings *settings);
/* Whether there is such a snapshot. */
bool daemon_answers(const struct settings *settings);
