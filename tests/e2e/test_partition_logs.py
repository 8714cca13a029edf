"""A partitioned log gets a RESET where it may have missed changes, and nowhere else."""

import psycopg2
import pytest

PARTS = """create table t(id int primary key, v text) partition by range(id);
           create table low partition of t for values from (0) to (10);
           create table high partition of t for values from (10) to (20);
           insert into t values (1, 'a'), (11, 'b')"""
ATTACH = "alter table t attach partition top default"


def ops(bq):
    return [row["_pgbq_op"] for row in bq.rows("public_t")]


def publish_all(db, pgbq):
    db.admin("create publication everything for all tables")
    pgbq.configure(publication="everything", tables=["public.t"])


def test_a_detach_is_not_taken_for_a_second_one_after_a_restart(db, pgbq, bq):
    db.sql(PARTS)
    pgbq.configure(mode="append", keep=["partition_drop"], tables=["public.t"])
    pgbq.once()
    older = db.session()
    older.sql("begin; select pg_current_xact_id()")
    db.sql("alter table t detach partition low")
    pgbq.once()
    assert bq.select("public_t_current", "id") == [(1,), (11,)]
    older.sql("commit")
    pgbq.once()
    assert bq.select("public_t_current", "id") == [(1,), (11,)]


def test_an_interrupted_detach_does_not_reset_a_log_at_each_start(db, pgbq, bq):
    db.sql(PARTS)
    pgbq.configure(mode="append", tables=["public.t"])
    pgbq.once()
    reader, migration = db.session(), db.session()
    reader.sql("begin; select from t")
    migration.sql("set lock_timeout = '50ms'")
    with pytest.raises(psycopg2.errors.LockNotAvailable):
        migration.sql("alter table t detach partition low concurrently")
    reader.sql("commit")
    for _ in range(3):
        pgbq.once()
    assert ops(bq).count("RESET") == 1


def test_a_scratch_table_does_not_reset_an_archive(db, pgbq, bq):
    db.sql(PARTS)
    publish_all(db, pgbq)
    pgbq.configure(mode="append", keep=["partition_drop"])
    pgbq.once()
    db.sql("drop table low")
    pgbq.once()
    db.each("create table todo as select id from t", "drop table todo")
    pgbq.once()
    assert bq.select("public_t_current", "id") == [(1,), (11,)]


def test_a_grant_does_not_hide_that_a_log_missed_changes(db, pgbq, bq):
    db.sql(f"{PARTS}; create table top(like t including all); insert into top values (20)")
    pgbq.configure(mode="append")
    pgbq.once()
    db.each(ATTACH, "insert into t values (21)", "delete from t where id = 21",
            "grant select on all tables in schema public to public")
    pgbq.sync("t")
    assert "RESET" in ops(bq)


def test_a_grant_does_not_reset_a_log_with_a_new_partition(db, pgbq, bq):
    db.sql(PARTS)
    pgbq.configure(mode="append")
    pgbq.once()
    db.each(f"create table top(like t including all); {ATTACH}", "insert into t values (21)",
            "grant select on all tables in schema public to public")
    pgbq.sync("t")
    assert "RESET" not in ops(bq)


def test_a_partition_that_is_created_and_attached_at_once_does_not_reset_a_log(db, pgbq, bq):
    db.sql(PARTS)
    publish_all(db, pgbq)
    pgbq.configure(mode="append")
    pgbq.once()
    db.each(f"create table top(like t including all); {ATTACH}", "insert into t values (21)")
    pgbq.sync("t")
    assert "RESET" not in ops(bq)
