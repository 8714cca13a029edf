"""The ordinary life of a pipeline."""

from datetime import timedelta

from harness.sandbox import generations

ITEMS = """create table item(id int primary key, name text, price numeric(8,2));
           insert into item values (1, 'nail', 0.1), (2, '', 0), (3, null, null)"""


def test_existing_rows_are_copied(db, pgbq, bq, mode):
    db.sql(ITEMS + "; create table empty(id int primary key)")
    pgbq.sync()
    assert bq.select("public_item", "id", "name") == [(1, "nail"), (2, ""), (3, None)]
    assert bq.table("public_item")["type"] == "VIEW"
    assert bq.rows("public_empty") == []


def test_inserts_updates_deletes_and_key_changes_arrive(db, pgbq, bq, mode, begin):
    db.sql(ITEMS)
    begin()
    db.each("insert into item values (4, 'screw', 2)", "update item set price = 9 where id = 1",
            "delete from item where id = 2", "update item set id = 30 where id = 3",
            "insert into item values (2, 'again', 1); update item set name = 'twice' where id = 2")
    pgbq.sync()
    assert bq.select(pgbq.current("item"), "id") == [(1,), (2,), (4,), (30,)]


def test_truncate_removes_only_earlier_rows(db, pgbq, bq, mode, begin):
    db.sql(ITEMS)
    begin()
    db.each("insert into item values (4); truncate item; insert into item values (5), (1)",
            "truncate item; insert into item values (6)", "insert into item values (7)")
    pgbq.sync()
    assert bq.select(pgbq.current("item"), "id") == [(6,), (7,)]


def test_truncate_reaches_every_table_that_it_cascades_to(db, pgbq, mode):
    db.sql(ITEMS + "; create table line(id int primary key references item);"
           "insert into line values (1)")
    pgbq.once()
    db.sql("truncate item cascade")
    pgbq.sync()


def test_a_replaced_generation_is_dropped_after_its_grace(db, pgbq, bq):
    db.sql(ITEMS)
    pgbq.configure(generation_grace="1s")
    pgbq.start()
    pgbq.sync()
    old = pgbq.physical("item")
    db.sql("truncate item; insert into item values (9)")
    pgbq.sync()
    pgbq.wait(lambda: bq.table(old) is None, "the old generation to go")
    pgbq.assert_equal()


def test_a_restart_sends_nothing_again(db, pgbq, bq, mode):
    db.sql(ITEMS)
    pgbq.once()
    db.sql("insert into item values (4)")
    pgbq.once()
    pgbq.sync()
    assert bq.count("rows", generations("public_item")) == 4


def test_sigterm_drains_and_confirms(db, pgbq, bq, mode):
    db.sql(ITEMS)
    pgbq.start()
    pgbq.sync()
    daemon, = pgbq.running
    slow = bq.fault("append", generations("public_item"), action="delay", seconds=0.5)
    before = db.lsn()
    db.sql("insert into item values (4)")
    pgbq.wait_fired(slow)
    daemon.stop()
    pgbq.assert_equal()
    assert pgbq.confirmed() > before


def test_rows_say_when_they_were_committed_and_sent(db, pgbq, bq, mode):
    db.sql("create table t(id int primary key)")
    pgbq.once()
    before = db.value("insert into t values (1) returning clock_timestamp()")
    after = db.value("select clock_timestamp()")
    pgbq.once()
    row, = bq.rows("public_t")
    assert before <= row["_pgbq_committed_at"] <= after
    assert after < row["_pgbq_synced_at"] < after + timedelta(minutes=1)


def test_only_the_chosen_tables_leave(db, pgbq, bq):
    db.sql("""create schema other; create table other.t(id int primary key);
              create table t(id int primary key); create table cache(id text primary key);
              insert into t values (1); insert into cache values ('stays-home')""")
    pgbq.configure(tables=["public.*", "!public.cache"])
    pgbq.sync("t")
    assert [name for name in bq.tables() if not name.startswith("_pgbq_")] == ["public_t"]
    assert db.sql("select tablename from pg_publication_tables") == [("t",)]
    assert "stays-home" not in bq.everything()


def test_flags_alone_are_enough(db, pgbq, bq):
    db.sql(ITEMS)
    pgbq.once("--source", db.conninfo(), "--tables", "public.item", "--project", bq.id,
              "--dataset", "shop", config=False)
    pgbq.assert_equal()
    assert db.slot("pgbq")["plugin"] == "pgoutput"


def test_the_source_gains_no_table_trigger_or_extension(db, pgbq):
    db.sql(ITEMS)
    objects = """select (select count(*) from pg_class), (select count(*) from pg_trigger),
                        (select count(*) from pg_extension), (select count(*) from pg_proc)"""
    before = db.sql(objects)
    pgbq.sync()
    assert db.sql(objects) == before


def test_a_source_that_was_never_reached_is_an_error(db, pgbq):
    pgbq.configure(source=db.cluster.conninfo("no_such_database"))
    assert "no_such_database" in pgbq.fails("run")
