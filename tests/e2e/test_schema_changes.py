"""Migrations, while pgbq runs and while it is stopped."""

import pytest

from harness.sandbox import generations

TABLE = """create type mood as enum ('sad', 'glad');
           create table t(id int primary key, a int, m mood, b text);
           insert into t values (1, 10, 'sad', 'one'), (2, 20, 'glad', 'two')"""

MIGRATIONS = {
    "add_column": ["alter table t add c int", "update t set c = 5 where id = 1"],
    "add_columns_with_defaults": [
        "alter table t add tier int default 3, add r float8 default random()",
        "insert into t(id) values (4)"],
    "add_column_then_change_its_default": [
        "alter table t add tier int default 3", "alter table t alter tier set default 4"],
    "drop_column": ["alter table t drop a", "insert into t values (4, 'sad', 'four')"],
    "drop_and_add_the_same_column": ["alter table t drop b; alter table t add b text"],
    "rename_column": ["alter table t rename a to z", "insert into t values (4, 8)"],
    "swap_column_names": [
        "alter table t rename a to x; alter table t rename b to a; alter table t rename x to b",
        "insert into t values (4, 40, 'sad', 'four')"],
    "retype_column": ["alter table t alter a type text", "insert into t values (4, 'four')"],
    "rewrite_to_the_same_type": ["alter table t alter a type int using a + 1"],
    "retype_and_back": [
        "alter table t alter a type numeric using a * 2", "alter table t alter a type int"],
    "retype_key": ["alter table t alter id type text", "insert into t values ('k')"],
    "rewrite_key": ["alter table t alter id type int using id + 100"],
    "change_key": [
        "alter table t drop constraint t_pkey, add primary key(a)", "update t set id = 1",
        "delete from t where a = 20"],
    "rename_enum_value": ["alter type mood rename value 'sad' to 'blue'"],
    "changes_between_steps_of_one_transaction": [
        "insert into t values (4, 40); alter table t add c int; update t set c = id;"
        "alter table t drop a; insert into t(id, c) values (5, 5); alter table t rename c to d;"
        "update t set d = d + 1 where id > 1"],
    "recreate_table": [
        "drop table t; create table t(id text primary key, z date)",
        "insert into t values ('k', '2024-01-01')"],
    "swap_table_by_rename": [
        "create table spare.t(like t including all); insert into spare.t values (7, 70)",
        "drop table t; alter table spare.t set schema public", "insert into t values (8, 80)"],
    "new_table": ["create table u(id int primary key); insert into u values (1)",
                  "insert into u values (2)"],
}


def sync_public(db, pgbq):
    pgbq.sync(*(name for name, in db.sql("select tablename from pg_tables"
                                         " where schemaname = 'public'")))


@pytest.fixture(autouse=True)
def table(db, pgbq):
    db.sql(f"create schema spare; {TABLE}")
    pgbq.configure(tables=["public.*"])


@pytest.mark.parametrize("migration", MIGRATIONS)
def test_a_table_stays_equal_through_a_migration(db, pgbq, mode, begin, migration):
    begin()
    db.each("insert into t values (3, 30, 'sad', 'three')", *MIGRATIONS[migration])
    sync_public(db, pgbq)


@pytest.mark.parametrize("migration", [
    "alter table t add c int", "alter table t drop b", "alter table t rename a to z",
    "vacuum full t", "cluster t using t_pkey", "analyze t", "create index on t(a)",
    "alter type mood add value 'calm'", "alter table t alter b type varchar",
    "alter table t alter a set not null"])
def test_a_migration_that_changes_no_value_copies_nothing(db, pgbq, bq, migration):
    pgbq.once()
    db.each(migration, "insert into t values (3, 30)")
    pgbq.sync()
    assert bq.count("rows", generations("public_t")) == 3


def test_rows_keep_a_generated_value_whose_expression_is_dropped(db, pgbq, mode):
    db.sql("alter table t add twice int generated always as (a * 2) stored")
    pgbq.once()
    db.each("insert into t values (3, 30)", "alter table t alter twice drop expression")
    pgbq.sync()


def test_widening_a_key_keeps_the_generation(db, pgbq, mode):
    pgbq.once()
    before = pgbq.physical("t")
    db.each("alter table t alter id type bigint", "insert into t values (5e9)")
    pgbq.sync()
    assert pgbq.physical("t") == before


def test_a_table_is_stale_until_its_old_rows_have_the_new_default(db, pgbq, bq, mode):
    pgbq.configure(recopy="manual")
    pgbq.once()
    db.each("alter table t add tier int default 3", "insert into t(id) values (3)")
    pgbq.once(expect=1)
    entry = pgbq.table("t")
    assert entry["state"] == "stale" and "tier" in entry["cause"]
    pgbq.command("resync", "public.t")
    pgbq.sync()
    assert pgbq.table("t")["state"] == "streaming"


def test_readers_keep_the_old_rows_until_the_new_copy_is_whole(db, pgbq, bq):
    pgbq.start()
    pgbq.sync()
    with bq.stall(generations("public_t")) as fault:
        db.sql("alter table t alter a type text")
        pgbq.wait_fired(fault)
        assert bq.select("public_t", "a") == [(10,), (20,)]
        assert pgbq.table("t")["state"] in ("stale", "copying")
    pgbq.sync()


@pytest.mark.parametrize("migration, successor", [
    ("drop table t", None), ("alter table t rename to u", "u"),
    ("alter table t set schema spare", "spare.t")])
def test_a_table_that_goes_keeps_its_data(db, pgbq, bq, mode, begin, migration, successor):
    pgbq.configure(tables=["*.*"])
    db.sql("create table other(id int primary key)")
    begin()
    db.each("insert into t values (3)", migration,
            f"insert into {successor or 'other'} values (4)")
    pgbq.sync()
    pgbq.wait_state("t", "dropped")
    assert bq.select(pgbq.current("t"), "id")[:3] == [(1,), (2,), (3,)]


def test_two_tables_can_trade_names(db, pgbq, mode, begin):
    db.sql("create table u(k text primary key); insert into u values ('a')")
    begin()
    db.each("alter table t rename to x; alter table u rename to t; alter table x rename to u",
            "insert into t values ('b'); insert into u values (3)")
    pgbq.sync()


def test_a_renamed_schema_starts_new_tables(db, pgbq, bq):
    pgbq.configure(tables=["*.*"])
    db.sql("alter table t set schema spare")
    pgbq.once()
    db.each("alter schema spare rename to moved", "insert into moved.t values (3)")
    pgbq.sync()
    assert bq.select("spare_t", "id")[:2] == [(1,), (2,)]


def test_a_change_to_tables_adds_and_removes(db, pgbq, bq, begin):
    db.sql("create table u(id int primary key); insert into u values (1)")
    pgbq.configure(tables=["public.t"])
    begin("t")
    pgbq.configure(tables=["public.u"])
    pgbq.reload()
    pgbq.sync("u")
    pgbq.wait(lambda: db.sql("select tablename from pg_publication_tables") == [("u",)],
              "the publication to follow")
    db.sql("delete from t where id = 1; insert into u values (2)")
    pgbq.sync("u")
    assert len(bq.rows("public_t")) == 2
    pgbq.configure(tables=["public.*"])
    pgbq.reload()
    pgbq.sync()


def test_a_lost_identity_is_lifted_so_that_updates_work_again(db, pgbq, mode):
    pgbq.override("t", schedule="1s")
    pgbq.start()
    pgbq.sync()
    db.sql("alter table t drop constraint t_pkey")
    pgbq.wait(lambda: db.sql("select pubname from pg_publication_tables")
              == [(f"{pgbq.name}_inserts",)], "the table to change publications")
    db.sql("update t set a = 0")
    pgbq.sync()


def test_a_table_that_gains_a_key_streams_its_updates(db, pgbq, bq, mode):
    db.sql("alter table t drop constraint t_pkey")
    pgbq.once()
    db.each("update t set a = 0", "alter table t add primary key(id)", "delete from t where id = 1")
    pgbq.sync()
    sent = bq.count("rows", generations("public_t"))
    db.sql("update t set a = 1")
    pgbq.sync()
    assert bq.count("rows", generations("public_t")) == sent + 1


def test_a_late_schema_holds_up_only_its_own_table(db, pgbq, bq, mode):
    db.sql("create table other(id int primary key)")
    pgbq.start()
    pgbq.sync()
    physical = pgbq.physical("t")
    bq.tune(generations("public_t"), schema_delay=3600)
    db.sql("alter table t add v int; insert into t(id, v) values (3, 5)")
    pgbq.wait(lambda: "v" in [field["name"] for field in bq.table(physical)["schema"]["fields"]],
              "the column to be added")
    db.sql("insert into other values (1)")
    pgbq.sync("other")
    assert bq.count("rows", generations("public_t")) == 2
    bq.heal()
    pgbq.sync()


def test_keep_truncate_leaves_the_rows(db, pgbq, bq, mode):
    pgbq.configure(keep=["truncate"])
    pgbq.once()
    db.each("truncate t", "insert into t values (3)")
    pgbq.once()
    assert bq.select(pgbq.current("t"), "id") == [(1,), (2,), (3,)]
