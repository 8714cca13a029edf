"""Keys, replica identities, and changes that carry only part of a row."""

import threading

import pytest

from harness.sandbox import generations

DOCUMENTS = """create table doc(id int primary key, n int, b text);
               alter table doc alter b set storage external;
               insert into doc values (1, 0, repeat('x', 9000))"""
WIDE_KEY = [f"k{n}" for n in range(17)]

# The table, then changes to it.
SHAPES = {
    "not_null_column_absent_from_a_delete": [
        "create table t(id int primary key, nm text not null); insert into t values (1, 'a')",
        "delete from t"],
    "float_in_a_five_column_key": [
        "create table t(a int, b int, c int, d int, e float8, primary key(e, a, b, c, d));"
        "insert into t values (1, 2, 3, 4, 0.1), (1, 2, 3, 4, 'NaN'), (1, 2, 3, 4, 5)",
        "update t set e = 0.2 where e = 0.1", "delete from t where e = 'NaN'"],
    "seventeen_column_key": [
        f"create table t({' int default 0, '.join(WIDE_KEY)} int, v int,"
        f" primary key({', '.join(WIDE_KEY)})); insert into t(k16) values (1), (2)",
        "update t set v = 1 where k16 = 1", "delete from t where k16 = 2"],
    "time_json_and_array_key": [
        "create table t(a time, b jsonb, c int[], v int, primary key(a, b, c));"
        "insert into t values ('1:00', '{}', '{1}'), ('1:00', '{}', '{1,2}')",
        "update t set v = 1", "delete from t where c = '{1}'"],
    "derived_key_whose_parts_run_together": [
        "create table t(a text, b text, f float8 default 0, primary key(a, b, f));"
        "insert into t values ('ab', 'c'), ('a', 'bc'), ('a,', 'b'), ('a', ',b'), ('', 'abc')",
        "delete from t where b = 'bc'"],
    "bytes_key": [
        r"create table t(k bytea primary key, v int); insert into t values ('\x00'), ('')",
        "update t set v = 1", "delete from t where k = ''"],
    "key_that_changes_only_its_spelling": [
        "create table t(k numeric primary key, v int); insert into t values (1.0, 1)",
        "update t set k = 1.00, v = 2"],
    "only_key_columns": [
        "create table t(a int, b int, primary key(b, a)); insert into t values (1, 1), (1, 2)",
        "update t set a = 2 where b = 2", "delete from t where b = 1"],
    "unique_index_identity": [
        "create table t(code text not null, v int); create unique index u on t(code);"
        "alter table t replica identity using index u; insert into t values ('a', 1), ('b', 2)",
        "update t set code = 'c' where v = 1", "delete from t where v = 2"],
    "identity_index_beside_a_primary_key": [
        "create table t(id int primary key, code text not null); create unique index u on t(code);"
        "alter table t replica identity using index u; insert into t values (1, 'a'), (2, 'b')",
        "update t set id = 3 where id = 1", "delete from t where id = 2"],
    "include_columns": [
        "create table t(id int, v int, primary key(id) include (v)); insert into t values (1, 1)",
        "update t set v = 2", "insert into t values (2, null)", "delete from t where id = 2"],
    "identity_full_with_a_key": [
        "create table t(id int primary key, v int); alter table t replica identity full;"
        "insert into t values (1, 1), (2, 2)",
        "update t set v = 5", "update t set id = 3 where id = 1", "delete from t where id = 2"],
    "key_that_was_not_unique_for_a_while": [
        "create table t(id int primary key, v int); alter table t replica identity full;"
        "insert into t values (1, 1), (2, 2), (3, 3)",
        "alter table t drop constraint t_pkey; update t set id = id + 1;"
        "alter table t add primary key(id)"],
    "renumbered_under_a_passing_identity": [
        "create table t(id int primary key, v int); insert into t values (1, 1), (2, 2), (3, 3)",
        "alter table t drop constraint t_pkey, replica identity full", "update t set id = id + 1",
        "alter table t add primary key(id), replica identity default"],
    "identity_full_with_duplicates": [
        "create table t(v int, j json, f float8); alter table t replica identity full;"
        "insert into t values (1, '{}', 'NaN'), (1, '{}', 'NaN'), (1, '{}', 'NaN'),"
        " (null, null, null), (2, '[]', 0)",
        "delete from t where ctid = '(0,1)'", "update t set v = 2 where v is null",
        "insert into t values (2, '[]', 0)"],
    "deferrable_key_swapped": [
        "create table t(id int primary key deferrable, v text);"
        "insert into t values (1, 'a'), (2, 'b'); alter table t replica identity full",
        "update t set id = 3 - id", "update t set id = id + 1"],
    "deferrable_key_without_identity": [
        "create table t(id int primary key deferrable, v text);"
        "insert into t values (1, 'a'), (2, 'b')",
        "update t set id = 3 - id"],
    "no_key": [
        "create table t(n int); insert into t values (1), (1), (5)",
        "update t set n = 2 where n = 1", "delete from t where n = 5", "insert into t values (2)"],
    "identity_nothing": [
        "create table t(id int primary key, v int); alter table t replica identity nothing;"
        "insert into t values (1, 1)",
        "update t set v = 2"],
    "identity_index_dropped": [
        "create table t(id int not null, v int); create unique index u on t(id);"
        "alter table t replica identity using index u; drop index u; insert into t values (1, 1)",
        "update t set v = 2"],
    "generated_column": [
        "create table t(id int primary key, w int, d int generated always as (w * 2) stored);"
        "insert into t values (1, 2)",
        "update t set w = 5", "insert into t values (2, null), (3, 4)"],
    "generated_key": [
        "create table t(w int, id int generated always as (w * 2) stored primary key, v int);"
        "insert into t(w) values (1), (2)",
        "update t set v = 1", "update t set w = 9 where w = 1", "delete from t where w = 2"],
    "generated_from_an_unchanged_value": [
        "create table t(id int primary key, n int, b text,"
        " d int generated always as (length(b) + n) stored);"
        "alter table t alter b set storage external;"
        "insert into t values (1, 0, repeat('x', 9000))",
        "update t set n = 1"],
    "key_stored_out_of_line": [
        "create table t(k text primary key, n int); alter table t alter k set storage external;"
        "insert into t values (repeat('k', 2500), 0)",
        "update t set n = 1"],
    "inheritance": [
        "create table t(id int primary key, v int); create table child(extra int) inherits (t);"
        "insert into t values (1, 1); insert into child values (1, 2, 3)",
        "update t set v = v + 10", "create table late() inherits (t)",
        "insert into late values (4, 4)"],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_stays_equal_whatever_its_shape(db, pgbq, mode, shape):
    db.sql(SHAPES[shape][0])
    pgbq.sync()
    db.each(*SHAPES[shape][1:])
    pgbq.sync()


def test_a_table_without_columns_keeps_its_count(db, pgbq, bq, mode):
    db.sql("create table t(); insert into t default values")
    pgbq.once()
    db.sql("insert into t default values")
    pgbq.once()
    assert len(bq.rows(pgbq.current("t"))) == 2


@pytest.mark.postgres(18)
def test_a_virtual_column_is_computed(db, pgbq, mode):
    db.sql("create table t(id int primary key, w int, d int generated always as (w * 2) virtual);"
           "insert into t values (1, 2)")
    pgbq.sync()
    db.sql("update t set w = 5")
    pgbq.sync()


def test_a_generated_column_is_logged_as_it_was(db, pgbq, bq):
    db.sql(SHAPES["generated_column"][0])
    pgbq.configure(mode="append")
    pgbq.once()
    db.each("update t set w = 5", "update t set w = 6")
    pgbq.once()
    assert bq.log("public_t", "d") == [("COPY", 4), ("UPDATE", 10), ("UPDATE", 12)]


def test_an_update_without_a_key_is_logged_as_a_delete_and_an_insert(db, pgbq, bq):
    db.sql("create table t(v int); alter table t replica identity full; insert into t values (1)")
    pgbq.configure(mode="append")
    pgbq.once()
    db.sql("update t set v = 2")
    pgbq.once()
    assert bq.log("public_t", "v") == [("COPY", 1), ("DELETE", 1), ("INSERT", 2)]


def test_a_table_without_identity_streams_inserts_and_is_copied_by_schedule(db, pgbq, mode):
    db.sql("create table t(n int); insert into t values (1)")
    pgbq.override("t", schedule="1s")
    pgbq.start()
    pgbq.sync()
    db.each("insert into t values (2)", "update t set n = 3 where n = 1")
    pgbq.sync()
    assert db.sql("select pubname from pg_publication_tables") == [(f"{pgbq.name}_inserts",)]


@pytest.mark.parametrize("identity", ["default", "full"])
def test_an_unchanged_toast_value_survives_updates_and_a_key_change(db, pgbq, bq, mode, identity):
    db.sql(f"{DOCUMENTS}; alter table doc replica identity {identity}")
    pgbq.once()
    db.each("update doc set n = 1", "update doc set id = 2", "update doc set id = 3, n = 2",
            "insert into doc values (1, 0, repeat('y', 9000)); update doc set n = n + 1")
    pgbq.sync()
    assert bq.select(pgbq.current("doc"), "id", "b") == [(1, "y" * 9000), (3, "x" * 9000)]


def test_an_unchanged_toast_value_of_a_row_that_is_gone_stalls_nothing(db, pgbq, mode):
    db.sql(DOCUMENTS)
    pgbq.once()
    db.each("update doc set n = 1", "delete from doc", "insert into doc values (2, 0, 'small')")
    pgbq.sync()


def test_an_unchanged_value_that_was_rescued_stays_rescued(db, pgbq, mode):
    db.sql("create table t(id int primary key, n int, a int[]);"
           "alter table t alter a set storage external;"
           "insert into t select 1, 0, array_agg(nullif(g, 5)) from generate_series(1, 3000) g")
    pgbq.once()
    db.sql("update t set n = 1")
    pgbq.sync()


@pytest.mark.cluster(synchronous_standby_names="absent", synchronous_commit="local")
def test_a_look_up_waits_until_its_transaction_is_visible(db, pgbq, bq):
    db.sql(DOCUMENTS)
    pgbq.start()
    pgbq.sync()
    writer = threading.Thread(target=db.sql, daemon=True, args=(
        "set synchronous_commit = on; update doc set b = repeat('y', 9000); update doc set n = 1",))
    writer.start()
    waiting = "from pg_stat_activity where wait_event = 'SyncRep'"
    pgbq.wait(lambda: db.admin(f"select {waiting}"), "the commit to wait for its standby")
    pgbq.assert_stays(lambda: (1, "x" * 9000) not in bq.select("public_doc", "n", "b"),
                      "the new row does not have the old value")
    db.admin(f"select pg_cancel_backend(pid) {waiting}")
    writer.join()
    pgbq.sync()


def test_a_key_change_does_not_copy_the_table(db, pgbq, bq, mode):
    db.sql("create table t(id int primary key); insert into t select generate_series(1, 100)")
    pgbq.once()
    db.sql("update t set id = 0 where id = 1")
    pgbq.sync()
    assert bq.count("rows", generations("public_t")) == 102


def test_a_key_that_updates_would_not_carry_is_refused(db, pgbq):
    db.sql("create table t(id int primary key, code text not null unique)")
    pgbq.override("t", key=["code"])
    assert "REPLICA IDENTITY to FULL" in pgbq.once(expect=1).log
    db.sql("alter table t replica identity full; insert into t values (1, 'a')")
    pgbq.sync()
