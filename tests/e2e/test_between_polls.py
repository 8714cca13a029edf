"""What happens between two looks at the catalog, and leaves little or no trace in it."""

import os
import signal

import pytest

from harness.sandbox import generations

MOODS = """create type mood as enum ('sad');
           create table t(id int primary key, m mood); insert into t values (1, 'sad')"""
PLAIN = "create table t(id int primary key, a int); insert into t values (1, 10)"
PARTS = """create table t(id int primary key, v text) partition by range(id);
           create table low partition of t for values from (0) to (10);
           insert into t values (1, 'a')"""
NEW_PART = ["create table top partition of t default", "insert into t values (21), (22)"]
SWAP = ("alter table t rename {0} to z; alter table t rename {1} to {0};"
        "alter table t rename z to {1}")

# The table, then what happens to it between two polls.
DIFFERENCES = {
    "label_added_used_and_renamed": [
        MOODS, "alter type mood add value 'clam'", "update t set m = 'clam'",
        "alter type mood rename value 'clam' to 'calm'"],
    "enum_column_added_used_and_label_renamed": [
        PLAIN, "create type mood as enum ('clam'); alter table t add m mood",
        "update t set m = 'clam'", "alter type mood rename value 'clam' to 'calm'"],
    "label_used_in_an_array_and_renamed": [
        MOODS + "; alter table t add many mood[]", "alter type mood add value 'clam'",
        "update t set many = '{clam}'", "alter type mood rename value 'clam' to 'calm'"],
    "label_used_in_a_key_and_renamed": [
        MOODS + "; alter table t drop constraint t_pkey, add primary key(m)",
        "alter type mood add value 'clam'", "insert into t values (2, 'clam')",
        "alter type mood rename value 'clam' to 'calm'"],
    "columns_of_a_reordered_partition_trade_names": [
        f"{PARTS}; alter table t add w text; create table top(w text, v text, id int not null);"
        "alter table t attach partition top default", SWAP.format("v", "w"),
        "insert into t values (21, 'x', 'y')", SWAP.format("v", "w")],
    "column_added_used_and_retyped_without_a_rewrite": [
        PLAIN, "alter table t add ip cidr", "update t set ip = '1.2.3.4/32'",
        "alter table t alter ip type inet"],
    "identity_index_dropped_and_made_again": [
        "create table t(id int not null, a int); create unique index u on t(id);"
        "alter table t replica identity using index u; insert into t values (1, 10)",
        "alter table t replica identity full; drop index u", "insert into t values (1, 11)",
        "delete from t where a = 11",
        "create unique index u on t(id); alter table t replica identity using index u"],
    "new_partition_purged_while_detached": [
        PARTS, *NEW_PART, "alter table t detach partition top; delete from top where id = 21;"
        "alter table t attach partition top default"],
    "new_partition_purged_while_unlogged": [
        PARTS, *NEW_PART, "alter table top set unlogged", "delete from top where id = 21",
        "alter table top set logged"],
    "replicated_table_renamed_cleaned_and_attached": [
        f"{PARTS}; create table stage(like t including all); insert into stage values (1), (21)",
        "alter table stage rename to top", "delete from top where id = 1",
        "alter table t attach partition top default"],
    "new_columns_of_a_partitioned_table_trade_names": [
        PARTS, "alter table t add x text, add y text", "update t set x = 'x', y = 'y'",
        SWAP.format("x", "y")],
    "column_has_the_name_of_a_dropped_one_for_a_while": [
        f"{PLAIN}; alter table t add b int", "alter table t drop a; alter table t rename b to a",
        "update t set a = 1", "alter table t rename a to b"],
    "generated_by_a_function_that_is_replaced": [
        f"{PLAIN}; create function f(int) returns int immutable return $1 * 2;"
        "alter table t add n int, add g int generated always as (f(a)) stored",
        "create or replace function f(int) returns int immutable return $1 * 3",
        "update t set n = 1"],
    "generated_under_the_writers_time_zone": [
        f"{PLAIN}; create function day(timestamptz) returns date immutable language sql"
        " as 'select $1::date';"
        "alter table t add at timestamptz, add g date generated always as (day(at)) stored",
        "set timezone = 'America/New_York'; update t set at = '2026-01-01 23:00'"],
}


@pytest.mark.parametrize("case", DIFFERENCES)
def test_a_table_stays_equal(db, pgbq, mode, case):
    db.sql(DIFFERENCES[case][0])
    pgbq.sync("t")
    db.each(*DIFFERENCES[case][1:])
    pgbq.sync("t")


def test_a_log_marks_changes_that_went_to_a_partitions_former_name(db, pgbq, bq):
    db.sql(f"{PARTS}; create table top(like t including all)")
    pgbq.configure(mode="append")
    pgbq.once()
    db.each("alter table t attach partition top default", "insert into t values (21)",
            "delete from t where id = 21")
    pgbq.sync("t")
    log = bq.log("public_t", "id")
    assert log == [("COPY", 1), ("RESET", None), ("COPY", 1)]


def test_a_log_takes_a_commit_that_an_origin_dates_long_ago(db, pgbq, bq):
    db.sql(PLAIN)
    pgbq.configure(mode="append")
    pgbq.once()
    db.admin(f"select pg_replication_origin_create('{db.name}')")
    db.admin(f"select pg_replication_origin_session_setup('{db.name}');"
             "select pg_replication_origin_xact_setup('0/1', '2000-01-02'); update t set a = 0")
    pgbq.sync()
    copied, updated = sorted(bq.select("public_t", "_pgbq_op", "_pgbq_committed_at"))
    assert abs(updated[1] - copied[1]).total_seconds() < 600


def test_an_unrelated_table_does_not_reset_a_partitioned_log(db, pgbq, bq):
    db.sql(PARTS)
    pgbq.configure(mode="append", tables=["public.t"])
    pgbq.once()
    db.each("create table todo as select id from t", "alter table todo add primary key(id)")
    pgbq.once()
    assert bq.log("public_t", "id") == [("COPY", 1)]


def test_a_running_daemon_marks_them_too(db, pgbq, bq):
    db.sql(f"{PARTS}; create table top(like t including all)")
    pgbq.configure(mode="append", poll_interval="1h")
    pgbq.start()
    pgbq.sync("t", "top")
    db.each("alter table t attach partition top default", "insert into t values (21)")
    pgbq.wait(lambda: bq.log("public_top", "id") == [("INSERT", 21)], "the row, under its old name")
    db.sql("create table other partition of t for values from (10) to (20);"
           "insert into t values (11)")
    pgbq.sync("t")
    assert ("RESET", None) in bq.log("public_t", "id")


def test_a_partition_that_is_attached_and_then_written_to_is_logged_exactly(db, pgbq, bq):
    db.sql(PARTS)
    pgbq.configure(mode="append", tables=["public.t"])
    pgbq.once()
    db.each("create table top(like t including all); alter table t attach partition top default",
            "insert into t values (21), (22)", "delete from t where id = 21")
    pgbq.sync("t")
    assert bq.log("public_t", "id") == [("COPY", 1), ("INSERT", 21), ("INSERT", 22),
                                        ("DELETE", 21), ("COPY", 22)]


@pytest.mark.encoding("LATIN1")
def test_a_new_label_costs_no_copy(db, pgbq, bq, mode, begin):
    db.sql(MOODS)
    begin()
    db.each("alter type mood add value 'gêné'", "update t set m = 'gêné'")
    pgbq.sync()
    assert bq.count("rows", generations("public_t")) == 2


def test_a_concurrent_reindex_costs_no_copy(db, pgbq, bq):
    db.sql(PLAIN + "; create table u(id int not null); create unique index i on u(id);"
           "alter table u replica identity using index i")
    pgbq.once()
    db.each("reindex table concurrently t", "reindex table concurrently u")
    assert "copying" not in pgbq.once().log


def test_labels_that_are_added_and_used_during_a_survey_cost_no_copy(db, pgbq, bq):
    db.sql("create type mood as enum ('sad');"
           "create table t(id int primary key, m mood); insert into t values (1, 'sad')")
    pgbq.configure(mode="append")
    pgbq.start()
    pgbq.sync()
    for n in range(20):
        db.each(f"alter type mood add value 'm{n}'", f"update t set m = 'm{n}'")
    pgbq.sync()
    assert ("RESET",) not in bq.log("public_t")


def test_a_new_label_costs_an_array_no_copy(db, pgbq, bq):
    db.sql("create type mood as enum ('sad');"
           "create table t(id int primary key, m mood[]); insert into t values (1, '{sad}')")
    pgbq.configure(mode="append")
    pgbq.once()
    db.each("alter type mood add value 'so {calm}'",
            """update t set m = '[0:1][1:1]={{"so {calm}"},{NULL}}'""")
    pgbq.sync()
    assert ("RESET",) not in bq.log("public_t")


@pytest.mark.parametrize("growth", [
    ["alter table t add n int", "update t set n = 1"], NEW_PART], ids=["column", "partition"])
def test_a_copy_has_what_its_table_gained_just_before_it_began(db, pgbq, bq, mode, growth):
    db.sql(PARTS)
    pgbq.configure(poll_interval="1h")
    fault = bq.fault("tables.insert", generations("public_t"), status=503, times="forever")
    daemon = pgbq.start()
    pgbq.wait_fired(fault)
    # A stream that is behind cannot tell of them first.
    sender = db.slot(pgbq.name)["active_pid"]
    os.kill(sender, signal.SIGSTOP)
    try:
        db.each(*growth)
        fault.clear()
        pgbq.wait_log(daemon, "copied table public.t")
    finally:
        os.kill(sender, signal.SIGCONT)
    daemon.stop()
    pgbq.sync()
