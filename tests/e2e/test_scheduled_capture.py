"""Capture without a slot: full copies, watermarks and xmin."""

import struct
import time

import pytest

from harness.sandbox import generations

STAMPED = """create table t(id int primary key, v text, at timestamptz default now(), n serial);
             insert into t(id, v) values (1, 'a'), (2, 'b')"""
METHODS = {"timestamp": {"capture": "watermark", "watermark": "at"},
           "integer": {"capture": "watermark", "watermark": "n"},
           "xmin": {"capture": "xmin"}}
TOUCH = "at = now(), n = default"


@pytest.fixture
def capture(db, pgbq):
    """Sets pgbq up for one table, as a role that may do nothing but read."""
    def choose(table="t", **settings):
        pgbq.configure(source=db.conninfo(db.create_role("reader", "")),
                       tables=[f"public.{table}"])
        pgbq.override(table, **{"schedule": "1h", **settings})
    return choose


def versions(bq):
    return bq.select("public_t", "id", "v")


@pytest.mark.cluster(wal_level="replica")
def test_a_full_copy_needs_only_select_on_a_replica(db, cluster, pgbq, mode, capture, new_cluster):
    db.sql("create table t(v int); insert into t values (1), (1)")
    capture(capture="full")
    replica = new_cluster().follow(cluster, "replica")
    pgbq.configure(source=replica.conninfo(db.name, f"{db.name}_reader"))
    pgbq.sync()
    cluster.reload(synchronous_standby_names="walreceiver", synchronous_commit="remote_apply")
    db.sql("delete from t; insert into t values (2)")
    pgbq.sync()


def test_readers_never_see_a_half_loaded_table(db, pgbq, bq, mode, capture):
    db.sql(STAMPED)
    capture(capture="full")
    pgbq.once()
    db.sql("update t set v = 'new'")
    with bq.fault("append", generations("public_t"), action="hang", applied=True) as fault:
        run = pgbq.spawn("run", "--once")
        pgbq.wait_fired(fault)
        assert bq.select(pgbq.current("t"), "v") == [("a",), ("b",)]
        run.kill()
    pgbq.sync()
    assert db.sql("select from pg_publication") == [] and db.slot(pgbq.name) is None


@pytest.mark.parametrize("method", METHODS)
def test_only_new_and_changed_rows_are_sent(db, pgbq, bq, mode, capture, method):
    db.sql(STAMPED)
    capture(**METHODS[method])
    pgbq.sync()
    db.each("insert into t(id, v) values (3, 'c')", f"update t set v = 'd', {TOUCH} where id = 1")
    pgbq.sync()
    pgbq.sync()
    if mode == "append":
        assert versions(bq) == [(1, "a"), (1, "d"), (2, "b"), (3, "c")]


@pytest.mark.parametrize("method", METHODS)
def test_a_late_commit_is_not_missed(db, pgbq, bq, mode, capture, method):
    db.sql(STAMPED)
    capture(**METHODS[method])
    pgbq.once()
    late = db.session()
    late.sql("begin; savepoint s; insert into t(id, v) values (3, 'late'); release s")
    db.sql("insert into t(id, v) values (4, 'early')")
    pgbq.once()
    late.sql("commit")
    pgbq.sync()
    assert versions(bq) == [(1, "a"), (2, "b"), (3, "late"), (4, "early")]


def test_a_transaction_that_writes_long_after_it_began_is_not_missed(db, pgbq, bq, mode, capture):
    db.sql(STAMPED)
    capture(**METHODS["timestamp"])
    late = db.session()
    late.sql("begin; select now()")
    db.sql("insert into t(id, v) values (3, 'early')")
    pgbq.once()
    late.sql("insert into t(id, v) values (4, 'late'); commit")
    pgbq.sync()


def test_a_number_that_is_not_finite_does_not_move_the_cursor(db, pgbq, capture):
    db.sql("create table t(id int primary key, n numeric);"
           "insert into t values (1, 1), (2, 'NaN'), (3, 'Infinity')")
    capture(**METHODS["integer"])
    pgbq.once()
    db.sql("insert into t values (4, 2)")
    pgbq.sync()


def test_ties_at_the_cursor_and_nulls_arrive_once(db, pgbq, bq, mode, capture):
    db.sql("create table t(id int primary key, v text, at date);"
           "insert into t values (1, 'a', '2025-01-01'), (2, 'b', null)")
    capture(**METHODS["timestamp"])
    pgbq.once()
    db.sql("insert into t values (3, 'c', '2025-01-01'), (4, 'd', null)")
    pgbq.sync()
    pgbq.sync()
    assert versions(bq) == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


@pytest.mark.parametrize("call, table", [
    ("append", generations("public_t")), ("BatchCommitWriteStreams", None)], ids=["rows", "commit"])
def test_a_crash_in_a_run_repeats_no_row_of_a_log(db, pgbq, bq, capture, call, table):
    db.sql(STAMPED)
    capture(mode="append", **METHODS["timestamp"])
    pgbq.once()
    db.sql("insert into t(id, v) values (3, 'c')")
    with bq.fault(call, table, action="hang", applied=True) as fault:
        run = pgbq.spawn("run", "--once")
        pgbq.wait_fired(fault)
        run.kill()
    db.sql("insert into t(id, v) values (4, 'd')")
    pgbq.sync()
    assert versions(bq) == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


@pytest.mark.parametrize("method", ["timestamp", "xmin"])
def test_deletes_are_found_by_reconciling_keys(db, pgbq, capture, method):
    db.sql(STAMPED)
    capture(schedule="1s", reconcile_interval="1s", **METHODS[method])
    pgbq.spawn("run")
    pgbq.sync()
    db.sql("delete from t where id = 1")
    pgbq.sync()
    db.sql("insert into t(id, v) values (1, 'back')")
    pgbq.sync()


def test_deletes_are_found_in_passes_when_the_keys_do_not_fit(db, pgbq, bq, capture):
    # Repeats behind the watermark fill the memory as other keys would, and are never sent.
    db.sql("create table t as select generate_series(1, 400) id, 1 as repeats;"
           "create view plain as select id, -g as n from t, generate_series(1, repeats) g")
    capture("plain", key=["id"], **METHODS["integer"])
    pgbq.configure(memory="1MiB")
    pgbq.once()
    db.sql("delete from t where id % 5 = 0; update t set repeats = 300")
    passes = bq.fault("jobs.query", sql="BETWEEN", action="delay", seconds=0, times="forever")
    pgbq.once()
    assert passes.fired >= 4
    assert bq.select("public_plain", "id") == db.sql("select id from t order by 1")

    db.sql("delete from t where id > 1; update t set repeats = 33000")
    assert "its key is far from unique" in pgbq.fails("run", "--once")


def test_a_log_of_a_view_gains_each_row_once(db, pgbq, bq, capture):
    db.sql("create table t(n int, v text); insert into t values (1, 'a'), (2, 'b'), (2, 'b');"
           "create view plain as select * from t")
    capture("plain", mode="append", **METHODS["integer"])
    pgbq.once()
    db.sql("insert into t values (2, 'b'), (3, 'c')")
    pgbq.once()
    # The highest value falls back to rows that were logged.
    db.sql("delete from t where n = 3")
    pgbq.once()
    pgbq.once()
    assert bq.select("public_plain", "n", "v") == [(1, "a"), *[(2, "b")] * 3, (3, "c")]


@pytest.mark.cluster()
def test_a_replica_misses_no_late_commit_nor_keeps_what_a_failover_lost(
        db, cluster, pgbq, bq, capture, new_cluster):
    def replayed():
        lsn = db.value("select pg_current_wal_flush_lsn()::text")
        pgbq.wait(lambda: replica.sql("select pg_last_wal_replay_lsn() >= %s", lsn)[0][0], "replay")

    db.sql(STAMPED)
    capture(**METHODS["integer"])
    replica = new_cluster().follow(cluster, "replica")
    on_primary = pgbq.settings["source"]
    on_replica = replica.conninfo(db.name, f"{db.name}_reader")
    pgbq.configure(source=on_replica)
    assert "each run reads them whole" in " ".join(pgbq.command("check").stdout.split())
    late = db.session()
    number = late.value("begin; select nextval('t_n_seq')")
    db.sql("insert into t(id, v) values (3, 'early')")
    replayed()
    pgbq.once()
    late.sql("insert into t(id, v, n) values (4, 'late', %s); commit", number)
    replayed()
    pgbq.sync()

    replica.promote()
    db.sql(f"update t set v = 'lost', {TOUCH} where id = 1")
    pgbq.configure(source=on_primary)
    pgbq.sync()
    # Past the old primary's transactions, so that only the timeline tells.
    for _ in range(20):
        replica.sql("select pg_current_xact_id()")
    replica.sql("checkpoint")
    pgbq.configure(source=on_replica)
    assert "as after a failover or a restore" in pgbq.once().log
    assert versions(bq) == [(1, "a"), (2, "b"), (3, "early"), (4, "late")]


def test_a_column_added_with_a_default_reaches_rows_behind_the_cursor(db, pgbq, mode, capture):
    db.sql(STAMPED)
    capture(**METHODS["timestamp"])
    pgbq.once()
    db.sql("alter table t add tier int default 3")
    pgbq.sync()


def test_other_relations_are_captured_when_named(db, pgbq, bq, mode):
    db.sql(f"""{STAMPED}; create view plain as select id, v from t;
               create materialized view stored as select id from t;
               create unlogged table scratch as select 1 as id""")
    db.admin("create extension file_fdw; create server files foreign data wrapper file_fdw;"
             "create foreign table far(line text) server files options (filename 'PG_VERSION');"
             "grant select on far to app")
    others = ["plain", "stored", "scratch", "far"]
    assert "scratch" in pgbq.once().log
    assert [name for name in others if bq.table(f"public_{name}")] == []
    pgbq.configure(tables=[f"public.{name}" for name in ("t", *others)])
    pgbq.sync("t", *others)
    db.each("delete from t where id = 1", "refresh materialized view stored",
            "update scratch set id = 2")
    pgbq.sync("t", *others)


def test_a_view_merges_by_the_key_that_the_user_names(db, pgbq, capture):
    db.sql(f"{STAMPED}; create view plain as select id, v, at from t")
    capture("plain", key=["id"], **METHODS["timestamp"])
    pgbq.sync("plain")
    db.sql(f"update t set v = 'c', {TOUCH} where id = 1")
    pgbq.sync("plain")


def test_a_query_is_captured_as_a_table(db, pgbq, bq, mode, capture):
    db.sql(STAMPED)
    capture("totals", query="select count(*) as n, max(v) as last from t; -- all of them")
    pgbq.once()
    db.sql("insert into t(id, v) values (3, 'c')")
    pgbq.once()
    assert bq.select(pgbq.current("totals"), "n", "last") == [(3, "c")]


def test_a_query_cannot_write(db, pgbq):
    db.sql(f"{STAMPED}; create sequence counter")
    pgbq.configure(tables=["public.sneaky"])
    pgbq.override("sneaky", query="select nextval('public.counter') as n", schedule="1h")
    assert "read-only" in pgbq.fails("run", "--once")
    assert db.value("select is_called from counter") is False


def test_runs_repeat_by_schedule_never_overlap_and_are_listed(db, pgbq, bq, capture):
    db.sql(STAMPED)
    capture(capture="full", schedule="1s")
    with bq.stall(generations("public_t")) as fault:
        pgbq.spawn("run")
        pgbq.wait_fired(fault)
        pgbq.assert_stays(lambda: sum(name.startswith("_pgbq_public_t_") for name in bq.tables())
                          == 1, "one run is under way", 1.5)
        db.sql("insert into t(id) values (3)")
    pgbq.wait(lambda: {run["rows"] for run in pgbq.table("t")["runs"]} == {2, 3}, "two runs")
    pgbq.sync()
    runs = pgbq.table("t")["runs"]
    assert all(run["started_at"] and run["duration_seconds"] >= 0 and not run["error"]
               for run in runs)


def test_a_restart_does_not_repeat_a_run_that_is_not_due(db, pgbq, bq, capture):
    db.sql(STAMPED)
    capture(capture="full")
    pgbq.once()
    pgbq.spawn("run")
    pgbq.wait(lambda: pgbq.status()["running"], "the daemon")
    pgbq.wait_state("t", "scheduled")
    pgbq.assert_stays(lambda: bq.count("rows", generations("public_t")) == 2, "no second run")


def write_zone(path, change):
    """A zone whose clocks go from 02:00 to 03:00 at the given second."""
    winter = (2 * 3600 - change + 43200) % 86400 - 43200
    path.write_bytes(struct.pack(">4s16x6l", b"TZif", 0, 0, 0, 1, 2, 4)
                     + struct.pack(">lBlBBlBB4s", change, 1, winter, 0, 0, winter + 3600, 1, 0,
                                   b"TST"))


@pytest.mark.parametrize("wait", [2, 0], ids=["on_time", "missed"])
def test_a_run_in_the_hour_that_summer_time_skips_happens_once(db, pgbq, bq, capture, wait):
    db.sql(STAMPED)
    capture(capture="full", schedule="30 2 * * *")
    pgbq.once()
    change = int(time.time()) + 1 + wait
    write_zone(pgbq.directory / "Test", change)
    db.sql("insert into t(id) values (3)")
    pgbq.wait(lambda: wait or time.time() > change, "the clocks to change")
    pgbq.spawn("run", "--timezone", "Test", env={"TZDIR": str(pgbq.directory)})
    pgbq.sync()
    assert time.time() >= change
    pgbq.assert_stays(lambda: bq.count("rows", generations("public_t")) == 5, "no further run")


def test_a_failed_run_is_listed_and_keeps_the_last_good_copy(db, pgbq, bq, capture):
    db.sql(f"{STAMPED}; create view ratio as select 10 / id as r from t")
    capture("ratio", capture="full")
    pgbq.once()
    db.sql("insert into t(id) values (0)")
    pgbq.once(expect=1)
    assert any(run["error"] for run in pgbq.table("ratio")["runs"])
    assert bq.select("public_ratio", "r") == [(5,), (10,)]


def test_streamed_and_scheduled_tables_share_a_pipeline(db, pgbq, mode):
    db.sql(f"{STAMPED}; create table live(id int primary key)")
    pgbq.override("t", capture="xmin", schedule="1s")
    pgbq.start()
    pgbq.sync()
    db.sql("update t set v = 'c'; insert into live values (1)")
    pgbq.sync()
    assert db.sql("select tablename from pg_publication_tables") == [("live",)]


def test_a_view_that_is_redefined_is_copied_again(db, pgbq, bq, capture):
    db.sql(f"{STAMPED}; create view plain as select * from t; update t set n = -n where id = 1")
    capture("plain", key=["id"], **METHODS["integer"])
    pgbq.once()
    db.sql("create or replace view plain as select id, upper(v) as v, at, n from t")
    pgbq.once()
    assert bq.select("public_plain", "id", "v") == [(1, "A"), (2, "B")]


def test_the_old_rows_of_an_attached_partition_arrive(db, pgbq, mode, capture):
    db.sql("""create table t(id int primary key, v text, n int) partition by list (id);
              create table t1 partition of t for values in (1); insert into t values (1, 'a', 9);
              create table t2(like t including all); insert into t2 values (2, 'b', 1)""")
    capture(**METHODS["integer"])
    pgbq.once()
    db.sql("alter table t attach partition t2 for values in (2)")
    pgbq.sync("t")


def test_an_application_of_the_same_name_is_waited_for(db, pgbq, capture):
    db.sql(STAMPED)
    capture(**METHODS["integer"])
    pgbq.configure(source=pgbq.settings["source"] + " application_name=shop")
    late = db.session()
    number = late.value("set application_name = shop; begin; select nextval('t_n_seq')")
    db.sql("insert into t(id, v) values (3, 'early')")
    pgbq.once()
    late.sql("insert into t(id, v, n) values (4, 'late', %s); commit", number)
    pgbq.sync()


@pytest.mark.parametrize("table", ["stored", "plain"])
def test_a_commit_that_came_after_a_refresh_is_not_missed(db, pgbq, capture, table):
    db.sql(f"{STAMPED}; create materialized view stored as table t;"
           "create view plain as table stored")
    capture(table, key=["id"], **METHODS["integer"])
    late = db.session()
    late.sql("begin; insert into t(id, v) values (3, 'late')")
    db.each("insert into t(id, v) values (4, 'early')", "refresh materialized view stored")
    late.sql("commit")
    pgbq.once()
    db.sql("refresh materialized view stored")
    pgbq.sync(table)


def test_a_late_commit_on_another_server_is_not_missed(db, cluster, pgbq, capture):
    other = cluster.create_database(f"{db.name}_other")
    other.sql(STAMPED)
    db.admin(f"""create extension postgres_fdw; create server other foreign data wrapper
                 postgres_fdw options (host '127.0.0.1', port '{cluster.port}',
                                       dbname '{other.name}');
                 create user mapping for public server other
                     options (user 'app', password_required 'false');
                 import foreign schema public from server other into public;
                 grant select on t to app""")
    capture(key=["id"], **METHODS["integer"])
    assert "foreign or unlogged table, so each" in " ".join(pgbq.command("check").stdout.split())
    late = other.session()
    number = late.value("begin; select nextval('t_n_seq')")
    other.sql("insert into t(id, v) values (3, 'early')")
    pgbq.once()
    late.sql("insert into t(id, v, n) values (4, 'late', %s); commit", number)
    pgbq.sync("t")
    other.drop()


@pytest.mark.cluster()
def test_an_unlogged_table_that_a_crash_emptied_starts_over(db, cluster, pgbq, capture):
    db.sql(STAMPED.replace("table", "unlogged table"))
    capture(**METHODS["integer"])
    pgbq.once()
    cluster.restart("immediate")
    db.sql("insert into t(id, v) values (3, 'c'), (4, 'd'), (5, 'e')")
    pgbq.sync("t")
