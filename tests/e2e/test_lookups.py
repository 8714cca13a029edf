"""Asking the source for unchanged values and generated columns."""

import pytest

TABLE = "create table t(id int primary key); insert into t values (1)"
DOCUMENTS = """create table doc(id int primary key, n int, b text);
               alter table doc alter b set storage external;
               insert into doc select g, 0, repeat(g::text, 9000) from generate_series(1, 3) g"""
DOUBLE = "create function twice(int) returns int immutable return $1 * 2;"
GENERATED = ("create table t(id int primary key, n int, g {} generated always as ({}) stored);"
             "insert into t values (1, 1)")
KEYED = ("create table t(id {} primary key, n int, b text);"
         "alter table t alter b set storage external;"
         "insert into t values ('a', 0, repeat('x', 9000))")

AWKWARD = {
    "function_that_relies_on_the_search_path": [
        f"{DOUBLE} create function f(int) returns int immutable language plpgsql"
        " as 'begin return twice($1); end';" + GENERATED.format("int", "f(n)")],
    "function_renamed": [
        DOUBLE + GENERATED.format("int", "twice(n)"), "alter function twice rename to f"],
    "extension_moved": [
        "create extension citext;" + KEYED.format("citext"),
        "create schema ext; grant usage on schema ext to public;"
        "alter extension citext set schema ext"],
    "type_renamed": [
        "create type e as enum ('a');" + KEYED.format("e"), "alter type e rename to f"],
    "key_is_a_domain_over_an_enum": [
        "create type e as enum ('a'); create domain d as e;" + KEYED.format("d")],
    "generated_from_tableoid": [GENERATED.format("oid", "tableoid")],
}


@pytest.mark.parametrize("case", AWKWARD)
def test_an_update_does_not_copy_the_table(db, pgbq, case):
    db.sql(AWKWARD[case][0])
    daemon = pgbq.start()
    pgbq.sync()
    for migration in AWKWARD[case][1:]:
        db.admin(migration)
    for _ in range(3):
        db.sql("update t set n = n + 1")
        pgbq.sync()
    assert "will be copied again" not in daemon.log


def test_many_large_unchanged_values_are_looked_up_within_the_budget(db, pgbq):
    db.sql(DOCUMENTS + "; insert into doc select g, 0, repeat('x', 150000)"
                       " from generate_series(4, 40) g")
    pgbq.configure(memory="8MiB")
    pgbq.once()
    db.sql("update doc set n = 1")
    pgbq.sync()


def test_a_change_whose_table_is_gone_before_its_look_up_is_rejected(db, pgbq, bq):
    db.sql(DOCUMENTS)
    pgbq.once()
    db.each("update doc set n = 1 where id = 2", "drop table doc")
    pgbq.once()
    assert ["gone before" in row["reason"] for row in bq.rejected()] == [True]
    assert bq.select("public_doc", "id", "n") == [(1, 0), (2, 0), (3, 0)]


def test_look_ups_that_are_denied_hold_up_only_their_table(db, pgbq, bq):
    db.sql(f"{DOCUMENTS}; {TABLE}")
    pgbq.configure(memory="8MiB")
    daemon = pgbq.start()
    pgbq.sync()
    db.sql("revoke select on doc from app")
    db.admin("alter table doc add pad text; do $$begin for i in 10..39 loop"
             " update doc set pad = repeat(i::text, 90000); end loop; end$$")
    db.sql("insert into t values (2)")
    pgbq.wait_log(daemon, "public.doc is parked")
    pgbq.sync("t")
    db.sql("grant select on doc to app")
    pgbq.sync()


@pytest.mark.parametrize("key", ["it''s", "back\\slash", "naïve ☃", "); drop table doc; --"])
def test_a_look_up_finds_any_key(db, pgbq, key):
    db.sql("create table doc(id text primary key, n int, b text);"
           "alter table doc alter b set storage external;"
           f"insert into doc values ('{key}', 0, repeat('x', 9000))")
    pgbq.once()
    db.sql("update doc set n = 1")
    pgbq.sync()


@pytest.mark.postgres(15)
def test_a_look_up_that_waits_for_a_rewrite_still_finds_its_row(db, pgbq):
    db.sql(DOCUMENTS)
    db.admin("create access method heap2 type table handler heap_tableam_handler")
    daemon = pgbq.start()
    pgbq.sync()
    rewrite = db.session()
    with daemon.frozen():
        db.sql("update doc set n = 1")
        rewrite.sql("begin; alter table doc set access method heap2")
    pgbq.wait(lambda: rewrite.sql("select from pg_locks where relation = 'doc'::regclass"
                                  " and not granted"), "the look-up to wait")
    rewrite.sql("commit")
    pgbq.sync()


def test_a_burst_of_migrations_beside_look_ups_costs_no_copy(db, pgbq):
    spare = [f"c{n}" for n in range(40)]
    db.sql(f"create table t(id int primary key, n int, big text, {' int, '.join(spare)} int);"
           "alter table t alter big set storage external;"
           "insert into t values (1, 0, repeat('x', 9000))")
    daemon = pgbq.start()
    pgbq.sync()
    for column in reversed(spare):
        db.each("update t set n = n + 1", f"alter table t drop {column}")
    pgbq.sync()
    assert "will be copied again" not in daemon.log


def test_a_filtered_log_has_the_update_of_a_row_that_is_gone_since(db, pgbq, bq):
    db.sql(DOCUMENTS)
    pgbq.override("doc", mode="append", where="abs(n) < 5")
    pgbq.once()
    db.each("update doc set n = 1 where id = 2", "delete from doc where id = 2")
    pgbq.once()
    assert bq.log("public_doc", "n")[3:] == [("UPDATE", 1), ("DELETE", None)]
