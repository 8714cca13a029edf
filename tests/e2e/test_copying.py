"""Copies: beside writers, across crashes, and under the user's control."""

import pytest

from harness.sandbox import generations

ROWS = 8000
BIG = f"""create table big(id int primary key, n int, pad text);
          insert into big select g, 0, repeat('x', 200) from generate_series(1, {ROWS}) g"""
SMALL = "create table t(id int primary key); insert into t values (1)"


def copied(bq):
    return bq.count("rows", generations("public_big"))


def test_a_table_added_beside_an_open_writer_gets_every_row(db, pgbq, mode):
    db.sql(f"{SMALL}; create table late(id int primary key); insert into late values (1)")
    pgbq.configure(tables=["public.t"])
    pgbq.start()
    pgbq.sync("t")
    writer = db.session()
    writer.sql("begin; insert into late values (2)")
    pgbq.configure(tables=["public.*"])
    pgbq.reload()
    pgbq.wait(lambda: db.sql("select from pg_publication_tables where tablename = 'late'"),
              "the table to be published")
    db.sql("insert into t values (2)")
    pgbq.sync("t")
    pgbq.assert_stays(lambda: pgbq.table("late")["state"] != "streaming", "the copy waits")
    # Before 15.13 and its peers, this row left the stream believing that the table is unpublished.
    writer.sql("insert into late values (3); commit")
    pgbq.sync()
    db.sql("insert into late values (4)")
    pgbq.sync()


def test_a_crash_in_a_copy_leaves_no_deleted_row(db, pgbq, bq, mode):
    db.sql(BIG)
    with bq.fault("append", generations("public_big"), action="hang", applied=True) as fault:
        daemon = pgbq.spawn("run")
        pgbq.wait_fired(fault)
        daemon.kill()
    assert bq.table("public_big") is None
    db.sql("delete from big where id < 9")
    pgbq.sync()


@pytest.mark.parametrize("meanwhile", ["select", "vacuum full big"])
def test_an_interrupted_merge_copy_resumes_unless_its_rows_moved(db, pgbq, bq, meanwhile):
    db.each(BIG, "delete from big where id % 4 = 0")
    pgbq.configure(copy_chunk_size="64KiB", copy_rate="700KiB", copy_connections=1)
    daemon = pgbq.start()
    pgbq.wait(lambda: copied(bq) > ROWS / 2, "most of the copy")
    daemon.kill()
    db.sql(meanwhile)
    pgbq.configure(copy_rate=None)
    pgbq.sync()
    if meanwhile == "select":
        assert copied(bq) < ROWS * 1.1


@pytest.mark.parametrize("change", [
    "update big set n = 1 where id % 50 = 0; delete from big where id % 70 = 0;"
    "update big set id = -id where id % 90 = 0; insert into big values (0)",
    "truncate big; insert into big values (1, 1)",
    "alter table big alter n type text using 'rewritten'",
], ids=["writes", "truncate", "rewrite"])
def test_a_change_in_the_middle_of_a_copy_wins(db, pgbq, bq, mode, change):
    db.sql(BIG)
    pgbq.configure(copy_chunk_size="256KiB")
    with bq.stall(generations("public_big")) as fault:
        pgbq.start()
        pgbq.wait_fired(fault)
        db.sql(change)
    pgbq.sync()


def test_a_capped_copy_leaves_the_stream_flowing(db, pgbq, bq, mode):
    db.sql(f"{SMALL}; {BIG}")
    pgbq.configure(tables=["public.t"])
    pgbq.once()
    pgbq.configure(tables=["public.*"], copy_rate="20KiB", copy_connections=1)
    daemon = pgbq.start()
    pgbq.wait_state("big", "copying")
    db.sql("insert into t values (2)")
    pgbq.sync("t")
    pgbq.assert_stays(lambda: copied(bq) < ROWS, "the copy is still under way")
    daemon.stop()


def test_backfill_none_streams_only_new_changes(db, pgbq, bq, mode):
    db.sql(SMALL)
    pgbq.configure(backfill="none")
    pgbq.once()
    db.sql("insert into t values (2)")
    pgbq.once()
    assert bq.select("public_t", "id") == [(2,)]


def test_backfill_manual_is_stale_until_resync(db, pgbq, bq, mode):
    db.sql(SMALL)
    pgbq.configure(backfill="manual")
    pgbq.start()
    pgbq.wait_state("t", "stale")
    assert bq.count("rows", generations("public_t")) == 0
    pgbq.command("resync", "public.t")
    pgbq.sync()
    pgbq.wait_state("t", "streaming")


def test_resync_never_reuses_a_name(db, pgbq, bq, mode):
    db.sql(SMALL)
    bq.tune(recreate_delay=60, lost_rows_window=60)
    pgbq.configure(generation_grace="1s")
    pgbq.start()
    for n in (2, 3):
        pgbq.sync()
        sent = bq.count("rows", generations("public_t"))
        pgbq.command("resync", "public.t")
        pgbq.wait(lambda: bq.count("rows", generations("public_t")) > sent, "the copy")
        db.sql("insert into t values (%s)", n)
    pgbq.sync()
    assert bq.count("lost_rows", ".*") == 0


def test_a_table_that_cannot_be_read_fails_alone(db, pgbq, mode):
    db.sql(f"{SMALL}; create table locked(id int primary key); insert into locked values (1)")
    db.sql("alter table locked enable row level security, force row level security")
    assert "BYPASSRLS" in pgbq.once(expect=1).log
    pgbq.assert_equal("t")
    assert pgbq.table("locked")["state"] == "failed"
    db.sql("alter table locked disable row level security")
    pgbq.sync()


def test_the_timeouts_of_a_role_do_not_end_a_copy(db, pgbq, mode):
    db.sql(BIG)
    pgbq.configure(copy_rate="1MiB")
    for name in ("statement_timeout", "idle_in_transaction_session_timeout"):
        db.admin(f"alter role app in database {db.name} set {name} = '200ms'")
    pgbq.sync()
