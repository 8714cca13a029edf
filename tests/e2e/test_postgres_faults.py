"""Restarts, crashes, and connections that break."""

import os
import signal
import subprocess

import pytest

from harness.postgres import SUPERUSER
from harness.sandbox import generations

TABLE = "create table t(id int primary key); insert into t values (0)"


def assert_each_row_once(pgbq, bq):
    pgbq.sync()
    assert bq.select("public_t", "id") == pgbq.database.sql("select id from t order by id")


@pytest.mark.cluster()
def test_the_daemon_outlives_a_restart_and_a_crash(db, cluster, pgbq, bq, mode):
    db.sql(TABLE)
    pgbq.start()
    for n, how in enumerate(["fast", "immediate"]):
        pgbq.sync()
        db.sql("insert into t values (%s)", 10 + n)
        pgbq.wait_confirmed()
        db.sql("insert into t values (%s)", 20 + n)
        cluster.restart(how)
        db.sql("insert into t values (%s)", 30 + n)
    assert_each_row_once(pgbq, bq)


def test_the_daemon_outlives_its_sessions(db, pgbq, bq, mode, new_proxy):
    db.sql(TABLE)
    proxy = new_proxy(db.cluster.port)
    pgbq.configure(source=db.conninfo(port=proxy.port))
    pgbq.start()
    pgbq.sync()
    db.sql("insert into t select generate_series(1, 1000)")
    proxy.cut()
    pgbq.sync()
    db.admin("select pg_terminate_backend(pid) from pg_stat_activity"
             " where datname = current_database() and usename = 'app'")
    db.sql("insert into t values (-1)")
    assert_each_row_once(pgbq, bq)


def test_a_frozen_connection_is_noticed_and_replaced(db, pgbq, bq, mode, new_proxy):
    db.sql(TABLE)
    proxy = new_proxy(db.cluster.port)
    pgbq.configure(source=db.conninfo(port=proxy.port), source_timeout="1s")
    pgbq.listen()
    pgbq.start()
    pgbq.sync()
    pgbq.wait(lambda: pgbq.get("/readyz")[0] == 200, "readiness")
    proxy.freeze()
    db.sql("insert into t values (1)")
    pgbq.wait(lambda: pgbq.get("/readyz")[0] == 503, "the silence to be noticed")
    assert pgbq.get("/healthz")[0] == 200
    db.sql("insert into t values (2)")
    proxy.thaw()
    assert_each_row_once(pgbq, bq)
    pgbq.wait(lambda: pgbq.get("/readyz")[0] == 200, "readiness")


def walsender(db, pgbq):
    return db.slot(pgbq.name)["active_pid"]


def test_a_server_that_is_silent_because_it_is_busy_is_waited_for(db, pgbq):
    db.sql(TABLE)
    pgbq.configure(source_timeout="500ms", poll_interval="1h")
    daemon = pgbq.start()
    pgbq.sync()
    # The walsender needs this catalog for the first change that it decodes.
    writer, blocker = db.session(), db.session(user=SUPERUSER)
    writer.sql("begin; insert into t values (1)")
    blocker.sql("begin; lock table pg_publication_rel")
    writer.sql("commit")
    pgbq.wait(lambda: db.admin("select from pg_locks where not granted and pid = %s",
                               walsender(db, pgbq)), "the walsender to be held up")
    pgbq.assert_stays(lambda: "silent" not in daemon.log, "pgbq waits", seconds=5)
    blocker.sql("commit")
    pgbq.sync()


def test_a_silent_stream_is_replaced(db, pgbq):
    db.sql(TABLE)
    pgbq.configure(source_timeout="500ms")
    daemon = pgbq.start()
    pgbq.sync()
    frozen = walsender(db, pgbq)
    os.kill(frozen, signal.SIGSTOP)
    try:
        pgbq.wait_log(daemon, "the server has been silent")
    finally:
        os.kill(frozen, signal.SIGCONT)
    db.sql("insert into t values (1)")
    pgbq.sync()


def test_a_copy_outlives_its_connection(db, pgbq, bq, mode, new_proxy):
    db.sql("create table t as select g as id, repeat('x', 500) as pad"
           " from generate_series(1, 2500) g; alter table t add primary key(id)")
    proxy = new_proxy(db.cluster.port)
    pgbq.configure(source=db.conninfo(port=proxy.port), copy_rate="1MiB", copy_chunk_size="128KiB")
    pgbq.start()
    pgbq.wait(lambda: bq.count("rows", generations("public_t")), "the first rows")
    proxy.cut()
    pgbq.sync()


def test_a_busy_slot_is_waited_for(db, pgbq, cleanup):
    db.sql(TABLE)
    pgbq.once()
    pgbq.wait(lambda: not db.slot(pgbq.name)["active"], "the slot to be free")
    holder = subprocess.Popen(
        [db.cluster.bindir / "pg_recvlogical", "-d", db.conninfo(), "--slot", pgbq.name, "--start",
         "--no-loop", "-f", "/dev/null", "-F0", "-s0", "-o", "proto_version=1", "-o",
         f"publication_names={pgbq.name}"], env={})
    cleanup.callback(holder.kill)
    pgbq.wait(lambda: db.slot(pgbq.name)["active"], "the slot to be taken")
    pgbq.wait_log(pgbq.spawn("run"), f"waiting for process {walsender(db, pgbq)} to let go")
    holder.kill()
    holder.wait()
    db.sql("insert into t values (1)")
    pgbq.sync()
