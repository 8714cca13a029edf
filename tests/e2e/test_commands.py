"""The usual course of each command. Each has a file of its own for the rest."""

import json

import pytest

from harness.postgres import lsn_number
from harness.sandbox import generations

TABLE = """create table t(id int primary key, v text);
           insert into t select g, 'v' || g from generate_series(1, 50) g"""


def change_unseen(db, pgbq):
    """One changed cell, one missing row and one extra row, which the stream does not carry."""
    db.sql(f"""alter publication {pgbq.name} set (publish = '');
               update t set v = 'changed' where id = 17; insert into t values (4242, 'new');
               delete from t where id = 33;
               alter publication {pgbq.name} set (publish = 'insert,update,delete,truncate')""")


def test_check_shows_the_plan_and_changes_nothing(db, pgbq, bq):
    db.sql(f"{TABLE}; create table keyless(n int)")
    output = pgbq.command("check").output
    assert "public_t" in output and "REPLICA IDENTITY" in output
    assert bq.datasets() == [] and db.slot(pgbq.name) is None
    assert db.sql("select from pg_publication") == []


@pytest.mark.cluster(wal_level="replica")
def test_check_lists_every_problem_at_once(db, pgbq):
    db.sql(TABLE)
    pgbq.configure(source=db.conninfo(db.create_role("weak", "")))
    output = pgbq.fails("check")
    assert "wal_level" in output and "REPLICATION" in output


def test_the_script_from_check_mends_what_it_found(db, pgbq):
    db.sql(TABLE)
    role = db.create_role("weak", "")
    db.admin(f"revoke select on t from {role}; create publication p for table t")
    pgbq.configure(source=db.conninfo(role), publication="p")
    pgbq.fails("check")
    db.script(pgbq.command("check", "--sql").stdout, "postgres")
    pgbq.command("check")
    pgbq.sync()


def test_status_works_with_and_without_the_daemon(db, pgbq, mode):
    db.sql(TABLE)
    pgbq.listen()
    daemon = pgbq.start()
    pgbq.wait_state("t", "streaming")
    assert pgbq.status()["running"] and json.loads(pgbq.get("/status")[1])["pipeline"] == pgbq.name
    daemon.stop()
    db.sql("update t set v = 'later'")
    status = pgbq.status()
    assert (status["running"], status["phase"]) == (False, "stopped")
    assert pgbq.confirmed() <= lsn_number(status["position"]) and status["lag_bytes"] > 0
    entry, = status["tables"]
    assert (entry["dataset"], entry["name"], entry["mode"]) == ("shop", "public_t", mode)
    assert "public.t" in pgbq.command("status").stdout


def test_metrics_count_rows(db, pgbq):
    db.sql(TABLE)
    pgbq.listen()
    pgbq.start()
    db.sql("delete from t where id = 1")
    pgbq.sync()
    status, text = pgbq.get("/metrics")
    assert status == 200
    assert all(f"\n{name}" in text for name in ("pgbq_rows_total", "pgbq_build_info"))
    assert pgbq.get("/elsewhere")[0] == 404


def test_verify_is_quiet_when_both_sides_agree(db, pgbq, bq, mode):
    db.sql(TABLE)
    pgbq.once()
    pgbq.command("verify")
    checksums = [query for query in bq.counters()["queries"] if "public_t" in query["query"]
                 and query["maximumBytesBilled"]]
    assert checksums and all(query["labels"] for query in checksums)


def test_verify_raises_no_false_alarm_under_writes(db, pgbq, mode, cleanup):
    db.sql(TABLE)
    (pgbq.directory / "load").write_text(
        "\\set id random(1, 50)\nupdate t set v = random() where id = :id;\n")
    pgbq.start()
    pgbq.sync()
    load = db.client("pgbench", ["-n", "--rate=30", "--time=300", f"--file={pgbq.directory}/load"])
    cleanup.callback(load.kill)
    for _ in range(3):
        pgbq.command("verify")
    assert load.poll() is None, load.stderr.read()


def test_verify_names_each_difference_and_repair_mends_them(db, pgbq, mode):
    db.sql(TABLE)
    pgbq.configure(recopy="manual")
    pgbq.once()
    change_unseen(db, pgbq)
    output = pgbq.command("verify", "public.t", expect=1).output
    assert all(key in output for key in ("id=17", "id=33", "id=4242"))
    pgbq.command("verify", "--repair")
    pgbq.sync()
    pgbq.command("verify")


def test_resync_copies_only_the_table_that_it_names(db, pgbq, bq, begin):
    db.sql(f"{TABLE}; create table u(id int primary key); insert into u values (1)")
    begin()
    pgbq.command("resync", "public.t")
    pgbq.sync()
    pgbq.wait(lambda: bq.count("rows", generations("public_t")) == 100, "the second copy")
    assert bq.count("rows", generations("public_u")) == 1


def test_drop_asks_first_then_frees_the_source_and_keeps_the_data(db, pgbq, bq):
    db.sql(f"{TABLE}; create table keyless(n int)")
    pgbq.once()
    pgbq.command("drop", stdin="no\n", expect=1)
    assert db.slot(pgbq.name)
    pgbq.command("drop", "--yes")
    assert db.slot(pgbq.name) is None and db.sql("select from pg_publication") == []
    pgbq.assert_equal()


def test_drop_frees_the_slot_while_bigquery_is_out_of_reach(db, pgbq, bq):
    db.sql(TABLE)
    pgbq.once()
    bq.fault("*", action="cut", times="forever")
    pgbq.command("drop", "--yes", expect=None)
    assert db.slot(pgbq.name) is None
