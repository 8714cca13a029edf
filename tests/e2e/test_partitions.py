"""A partitioned table is one table in BigQuery."""

import pytest

from harness.sandbox import generations

TABLE = """create table hit(id int primary key, v text) partition by range(id);
           create table low partition of hit for values from (0) to (10);
           create table high partition of hit for values from (10) to (20) partition by hash(id);
           create table high0 partition of high for values with (modulus 1, remainder 0);
           insert into hit values (1, 'a'), (2, 'b'), (11, 'c')"""

CHANGES = {
    "rows_move_between_partitions": [
        "insert into hit values (3, 'd')", "update hit set id = 12 where id = 1",
        "update hit set id = 4 where id = 11", "delete from hit where id = 2"],
    "truncate_a_leaf": ["insert into hit values (3)", "truncate low", "insert into hit values (4)"],
    "truncate_the_root": ["truncate hit", "insert into hit values (4)"],
    "new_partition_written_at_once": [
        "create table top partition of hit default; insert into hit values (21, 'e')",
        "update hit set v = 'f'"],
    "new_partition_loaded_unlogged": [
        "create unlogged table top partition of hit default", "insert into hit values (21, 'e')",
        "alter table top set logged"],
    "attach_with_rows_and_its_own_column_order": [
        "create table spare.top(gone int, v text, id int not null);"
        "alter table spare.top drop gone; insert into spare.top values ('e', 21)",
        "alter table hit attach partition spare.top default", "update hit set v = v || '!'"],
    "detach": ["alter table hit detach partition low; alter table low set schema spare",
               "insert into spare.low values (5)"],
    "detach_change_and_attach_again": [
        "alter table hit detach partition low; delete from low where id = 1;"
        "alter table hit attach partition low for values from (0) to (10)"],
    "drop_a_partition": ["insert into hit values (12)", "drop table high"],
    "add_a_column_with_a_default": ["alter table hit add n int default 3"],
}


@pytest.fixture(autouse=True)
def schemas(db, pgbq):
    db.sql("create schema spare")
    pgbq.configure(tables=["public.*"])


@pytest.mark.parametrize("change", CHANGES)
def test_a_partitioned_table_stays_equal(db, pgbq, bq, mode, change):
    db.sql(TABLE)
    pgbq.sync("hit")
    db.each(*CHANGES[change])
    pgbq.sync("hit")
    assert bq.table("public_low") is None


def test_a_running_daemon_follows_the_partitions(db, pgbq, mode):
    db.sql(TABLE)
    pgbq.start()
    for change in ("new_partition_written_at_once", "truncate_a_leaf", "drop_a_partition"):
        pgbq.sync("hit")
        db.each(*CHANGES[change])
    pgbq.sync("hit")


def test_partitions_may_each_have_their_own_identity(db, pgbq, mode):
    db.sql("""create table hit(k int, id int not null, v text) partition by list(k);
              create table h1 partition of hit(primary key(id)) for values in (1);
              create table h2 partition of hit(primary key(id)) for values in (2);
              insert into hit values (1, 1, 'a'), (2, 1, 'b'), (2, 2, 'c')""")
    pgbq.sync()
    db.each("update hit set v = 'd' where k = 1", "delete from hit where k = 2 and id = 1")
    pgbq.sync()
    db.each("create table h3 partition of hit for values in (3);"
            "alter table h3 replica identity full", "create table h4 partition of hit default",
            "insert into hit values (3, 1, 'e'), (3, 1, 'e'), (4, 1, 'f')")
    pgbq.sync()
    db.each("update hit set v = v || '!'", "delete from hit where k = 1")
    pgbq.sync()


def test_partitions_may_be_older_than_their_table(db, pgbq, bq, mode):
    db.sql("create table spare.top(id int primary key, v text); insert into spare.top values (21)")
    db.sql(TABLE)
    pgbq.once()
    db.sql("alter table hit attach partition spare.top default")
    pgbq.once()
    db.sql("update hit set v = 'd'")
    pgbq.sync("hit")
    assert bq.count("rows", generations("public_hit")) == 8


def test_an_empty_partition_comes_and_goes_without_a_copy(db, pgbq, bq, mode):
    db.sql(TABLE)
    pgbq.once()
    db.sql("create table top partition of hit default")
    pgbq.once()
    db.sql("drop table top")
    pgbq.sync()
    assert bq.count("rows", generations("public_hit")) == 3


def test_keep_partition_drop_leaves_the_rows(db, pgbq, bq, mode):
    db.sql(TABLE)
    pgbq.configure(keep=["partition_drop"])
    pgbq.once()
    db.each("insert into hit values (3)", "drop table low", "insert into hit values (12)")
    pgbq.once()
    assert bq.select(pgbq.current("hit"), "id") == [(1,), (2,), (3,), (11,), (12,)]


@pytest.mark.parametrize("partitions", [
    "create table top partition of hit default",
    "create table top partition of hit default partition by hash(id);"
    "create table top0 partition of top for values with (modulus 1, remainder 0)",
    "create table top(v text, id int primary key); alter table hit attach partition top default"])
@pytest.mark.parametrize("end", ["alter table hit detach partition top", "drop table top"])
def test_a_log_marks_a_partition_that_came_and_went_unseen(db, pgbq, bq, partitions, end):
    db.sql(TABLE)
    pgbq.configure(mode="append")
    pgbq.once()
    db.each(partitions, "insert into hit values (21, 'e')", end)
    pgbq.sync("hit")
    db.sql("insert into hit values (3)")
    pgbq.sync("hit")
    assert [row["_pgbq_op"] for row in bq.rows("public_hit")].count("RESET") == 1


def test_a_table_like_a_log_is_not_taken_for_its_partition(db, pgbq, bq):
    db.sql(TABLE + "; create table spare.old(like hit); create table spare.other(id int, n int)"
           " partition by list(id); create table spare.part partition of spare.other default;"
           "alter table hit attach partition spare.old default;"
           "alter table hit detach partition spare.old")
    pgbq.configure(mode="append")
    pgbq.once()
    db.each("create table twin(like hit including all); insert into twin values (1)",
            "truncate spare.old", "alter table spare.other detach partition spare.part")
    pgbq.sync("hit", "twin")
    assert "RESET" not in [row["_pgbq_op"] for row in bq.rows("public_hit")]


def test_a_partition_that_was_seen_empty_is_missed_once_it_had_rows(db, pgbq, mode):
    db.sql(TABLE + "; create table top partition of hit default")
    pgbq.once()
    db.each("insert into hit values (21)", "drop table top")
    pgbq.sync("hit")


def test_a_partition_that_returns_while_the_slot_is_behind_is_copied_again(db, pgbq, bq, mode):
    db.sql(TABLE + "; create table other(id int primary key)")
    pgbq.configure(recopy="manual")
    pgbq.start()
    pgbq.sync("hit", "other")
    with bq.stall(generations("public_other")):
        db.each("insert into other values (1)",
                "alter table hit detach partition low; alter table low set schema spare")
        pgbq.wait_state("hit", "stale")
        pgbq.command("resync", "public.hit")
        pgbq.configure(recopy=None)
        db.each("update spare.low set v = 'z'",
                "alter table hit attach partition spare.low for values from (0) to (10)")
        pgbq.reload()
    pgbq.sync("hit", "other")


def test_a_truncate_ends_a_detached_partitions_old_binding(db, pgbq, bq):
    db.sql("""create table t(id int primary key, a text, b text) partition by range(id);
              create table low(id int primary key, b text, a text);
              alter table t attach partition low default""")
    pgbq.configure(poll_interval="1h")
    pgbq.once()
    db.each("insert into t values (1, 'a', 'b')", "alter table t detach partition low")
    pgbq.start()
    pgbq.sync("t", "low")
    db.each("truncate low", "insert into low(id, a, b) values (2, 'a', 'b')")
    pgbq.wait(lambda: bq.select("public_low", "id") == [(2,)], "the new row")
    pgbq.assert_equal("low")


def test_where_can_leave_out_a_partition_by_its_oid(db, pgbq, bq):
    db.sql(TABLE)
    where = "tableoid <> 'public.low'::regclass"
    pgbq.override("hit", where=where)
    pgbq.sync("hit", where=where)
    db.sql("insert into hit values (12, 'c'), (3, 'hidden')")
    pgbq.sync("hit", where=where)
