/* slot.h: the pipeline's replication slot, and the identity of the history that it reads. */
#pragma once

#include "postgres/conn.h"

const char *slot_name(const struct settings *settings);

struct slot {
    bool exists;
    bool usable; /* logical, for pgoutput, and in this database */
    bool lost;
    int holder;          /* a process ID, or 0 */
    bool holder_is_busy; /* it is not waiting for its client, or for WAL */
    uint64_t confirmed;
    uint64_t restart;
    int64_t safe_bytes; /* WAL that can be written before it is lost; -1 if unlimited */
    bool survives_failover;

    /* Read with it. */
    uint64_t wal_flushed;
    int64_t time;
    bool standby;
    bool would_be_synchronous; /* commits would wait for pgbq */
};

int slot_read(struct pg *pg, struct slot *slot, struct err *err);
int slot_create(struct pg *pg, struct err *err);
int slot_drop(struct pg *pg, struct err *err);
int slot_advance(struct pg *pg, uint64_t lsn, struct err *err);
int slot_advance_named(struct pg *pg, const char *name, uint64_t lsn, struct err *err);

/* From version 18, PostgreSQL only warns of a missing publication, and drops the changes. This
 * notice receiver puts the warning into an err, as the error that it used to be. */
void slot_catch_warning(void *err, const PGresult *notice);

struct history {
    char system[24];
    uint32_t timeline;
    uint64_t left_at; /* where it left the timeline that was asked about; 0 if it never was on it */
};

/* The rest take a PG_REPLICATION connection. */
int slot_identify(struct pg *replication, uint32_t known_timeline, struct history *history,
                  struct err *err);
/* On success the connection is in COPY BOTH mode. */
int slot_start_streaming(struct pg *replication, uint64_t from, struct err *err);
/* Exports the snapshot that holds just the commits before *lsn, until the connection's next use. */
int slot_export_snapshot(struct pg *replication, uint64_t *lsn, char **snapshot, struct err *err);
