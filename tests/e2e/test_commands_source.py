"""What `drop` and `resync` do beside a daemon, and what they leave alone."""

import psycopg2
import pytest
from psycopg2.extras import LogicalReplicationConnection

from harness.sandbox import generations

TABLE = "create table t(id int primary key); insert into t values (1)"


def publications(db):
    return [name for name, in db.sql("select pubname from pg_publication order by 1")]


@pytest.mark.parametrize("answer", ["y\n", " YES\r\n", "yes"])
def test_drop_lists_what_goes_and_takes_yes_for_an_answer(db, pgbq, answer):
    db.sql(TABLE)
    pgbq.once()
    asked = pgbq.command("drop", stdin=answer).log
    assert f"slot {pgbq.name}" in asked and f"publication {pgbq.name}_inserts" in asked
    assert db.slot(pgbq.name) is None
    assert "Nothing to remove" in pgbq.command("drop").stdout


@pytest.mark.parametrize("answer", ["", "\n", "yesterday\n"])
def test_without_a_yes_drop_leaves_the_daemon_running(db, pgbq, answer):
    db.sql(TABLE)
    pgbq.start()
    assert "--yes" in pgbq.command("drop", stdin=answer, expect=1).log
    db.sql("insert into t values (2)")
    pgbq.sync()


def test_after_drop_a_run_reports_a_gap_until_resync(db, pgbq, mode):
    db.sql(TABLE)
    daemon = pgbq.start()
    pgbq.sync()
    assert "resync --all" in pgbq.command("drop", "--yes").stdout
    daemon.wait()
    assert publications(db) == []
    assert "is missing" in pgbq.command("status").stdout
    db.sql("insert into t values (2)")
    assert "resync --all" in pgbq.fails("run", "--once")
    assert publications(db) == [] and db.slot(pgbq.name) is None
    pgbq.command("resync", "--all")
    pgbq.sync()


def test_drop_names_a_daemon_elsewhere_and_spares_the_standby_here(db, pgbq):
    db.sql(TABLE)
    pgbq.start("--control-socket", str(pgbq.directory / "elsewhere.sock"))
    pgbq.wait_log(pgbq.spawn("run"), "waiting for")
    assert f"of pgbq/{pgbq.name} as app" in pgbq.command("drop", "--yes", expect=1).log
    assert db.slot(pgbq.name) and len(publications(db)) == 2 and len(pgbq.running) == 2


def test_drop_needs_only_the_source_and_the_name(db, pgbq):
    db.sql(TABLE)
    pgbq.once()
    pgbq.command("drop", "--yes", "--source", db.conninfo(), "--name", pgbq.name, config=False)
    assert db.slot(pgbq.name) is None and publications(db) == []


def test_drop_spares_what_only_shares_the_name(db, pgbq):
    db.admin(f"create publication {pgbq.name} for all tables")
    db.sql("select pg_create_logical_replication_slot(%s, 'test_decoding')", pgbq.name)
    assert "Nothing to remove" in pgbq.command("drop", "--yes").stdout
    assert db.slot(pgbq.name) and publications(db) == [pgbq.name]


def test_clearing_an_old_source_spares_the_daemon_on_the_new_one(db, pgbq, cluster, cleanup):
    old = cluster.create_database(f"{db.name}_old")
    cleanup.callback(old.drop)
    old.sql(f"create publication {pgbq.name}")
    db.sql(TABLE)
    pgbq.start()
    pgbq.command("drop", "--yes", "--source", old.conninfo())
    assert publications(old) == []
    db.sql("insert into t values (2)")
    pgbq.sync()


def test_resync_refuses_a_table_that_is_not_replicated(db, pgbq, begin):
    db.sql(TABLE)
    begin()
    assert "public.absent" in pgbq.command("resync", "public.absent", expect=1).log


def test_resync_waits_for_a_daemon_that_is_reloading(db, pgbq, bq):
    db.sql(TABLE)
    daemon = pgbq.start()
    pgbq.sync()
    with bq.stall() as stall:
        db.sql("insert into t values (2)")
        pgbq.wait_fired(stall)
        pgbq.reload()
        pgbq.wait_log(daemon, "reloaded")
        resync = pgbq.spawn("resync", "public.t")
        pgbq.assert_stays(lambda: resync.status is None, "it waits")
    resync.wait()
    pgbq.wait(lambda: bq.count("rows", generations("public_t")) == 4, "the second copy")


def test_resync_is_refused_while_a_daemon_runs_elsewhere(db, pgbq):
    db.sql(TABLE)
    pgbq.start("--control-socket", str(pgbq.directory / "elsewhere.sock"))
    pgbq.wait_log(pgbq.spawn("run"), "waiting for")
    assert "somewhere else" in pgbq.command("resync", "--all", expect=1).log


def test_no_copy_needs_all(pgbq):
    assert "--all" in pgbq.command("resync", "public.t", "--no-copy", expect=2).log


def test_drop_keeps_the_publications_while_something_else_reads_the_slot(db, pgbq, cleanup):
    db.sql(TABLE)
    pgbq.once()
    reader = psycopg2.connect(db.conninfo(), connection_factory=LogicalReplicationConnection)
    cleanup.callback(reader.close)
    reader.cursor().start_replication(
        pgbq.name, options={"proto_version": "1", "publication_names": pgbq.name})
    log = pgbq.command("drop", "--yes", "--source-timeout", "1s", expect=1).log
    assert "cannot drop slot" in log and "Stop what reads it" in log
    assert len(publications(db)) == 2


def test_drop_frees_the_slot_even_if_the_publications_are_anothers(db, pgbq):
    db.sql(TABLE)
    pgbq.once()
    db.admin(f"alter publication {pgbq.name} owner to postgres")
    assert "as their owner" in pgbq.command("drop", "--yes", expect=1).log
    assert db.slot(pgbq.name) is None
