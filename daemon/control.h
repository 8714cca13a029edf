/* control.h: the Unix socket through which commands reach a daemon of the same user.
 *
 * A message is one line of JSON. The daemon greets with who it is, the command asks one thing, and
 * the daemon answers and hangs up:
 *
 *   {"ask": "snapshot"}                                 {"snapshot": {...}}
 *   {"ask": "resync", all, tables, no_copy, in_place}   {} once it is stored
 *   {"ask": "stop"}                                     {} once it has stopped
 *
 * A failure is {"error": {kind, message, hint}}.
 *
 * Instances of one pipeline on one machine share the path. It belongs to the one that replicates,
 * and until then to whichever came first. */
#pragma once

#include <sys/stat.h>

#include "control/supervisor.h"

/* Both ends: control_wire.c */

json_t *control_greeting(const struct settings *settings);
/* Releases the message. The caller frees the line. */
char *control_line(json_t *message);
json_t *control_pack_resync(const struct resync_request *request);
void control_unpack_resync(const json_t *message, struct resync_request *request);
/* err is NULL for success. */
json_t *control_pack_outcome(const struct err *err);
int control_unpack_outcome(const json_t *message, struct err *err);
/* Each returns a socket that does not block, or a negated errno. */
int control_dial(const char *path);
int control_bind(const char *path);
/* (uid_t)-1 if it cannot be told. */
uid_t control_peer(int fd);
/* stat() of the folder that holds the path. */
int control_stat_folder(const char *path, struct stat *status);

/* A command's end, which blocks: control_client.c */

struct control_link {
    int fd;
    bool same_source; /* the daemon has the very same "source" setting */
};

/* ERR_NOT_FOUND if no daemon is there, and ERR_CONFLICT if it runs another pipeline. */
int control_connect(struct control_link *link, const struct settings *settings, struct err *err);
/* Releases the request, and closes the link. The caller releases the answer. */
json_t *control_ask(struct control_link *link, json_t *request, int64_t timeout, struct err *err);
void control_disconnect(struct control_link *link);

/* The daemon's end, on the loop: control_server.c */

struct control_server;

/* Makes the path's folder if it is missing, and fails unless the path can be used. */
int control_prepare_path(const char *path, struct err *err);
/* Serves nothing until it has claimed the path. stop asks the owner to drain. */
struct control_server *control_server_new(uv_loop_t *loop, struct settings *settings,
                                          struct supervisor *supervisor, void (*stop)(void *owner),
                                          void *owner);
/* Takes the path if nobody listens there, or if this instance replicates. Call it now and then. */
int control_server_claim(struct control_server *server, struct err *err);
/* Once the supervisor has finished. Frees it. Takes NULL. */
void control_server_close(struct control_server *server);
