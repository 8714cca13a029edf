"""Whole databases, under load and across a crash."""

import os
from pathlib import Path

import pytest

from harness.postgres import OWNER
from harness.sandbox import generations

PAGILA = os.environ.get("PAGILA")


@pytest.mark.skipif(not PAGILA, reason="needs PAGILA, the folder of that sample database")
def test_pagila_ends_equal(db, pgbq, bq, mode):
    for part in ("schema", "data"):
        script = min(Path(PAGILA).glob(f"*-{part}.sql"))
        db.script(script.read_text().replace("OWNER TO postgres", f"OWNER TO {OWNER}"), "postgres")
    with bq.fault("append", generations("public_rental"), action="hang", applied=True) as fault:
        daemon = pgbq.spawn("run")
        pgbq.wait_fired(fault)
        daemon.kill()
    pgbq.start()
    db.each("update film set rental_rate = rental_rate + 1, special_features = '{}'"
            " where film_id % 7 = 0",
            "update actor set actor_id = actor_id + 1000 where actor_id < 20",
            "delete from payment where payment_id % 11 = 0",
            "update payment set payment_date = payment_date - interval '1 month'"
            " where payment_date > '2022-07-20'",
            r"update staff set picture = '\x00ff'")
    pgbq.running[0].kill()
    db.sql("update address set address2 = '' where address2 is null")
    pgbq.sync()
    assert sum(row["rental_id"] is not None for row in bq.rows("public_rental")) == 16044


def test_pgbench_under_load_ends_equal(db, pgbq, bq, mode, cleanup):
    assert db.client("pgbench", ["--initialize", "--quiet"]).wait() == 0
    load = db.client("pgbench", ["--no-vacuum", "--client=2", "--rate=150", "--time=300"])
    cleanup.callback(load.kill)

    def stream_for_a_while():
        daemon = pgbq.start()
        pgbq.wait_state("pgbench_accounts", "streaming")
        sent = bq.count("rows", generations("public_pgbench_tellers"))
        pgbq.wait(lambda: bq.count("rows", generations("public_pgbench_tellers")) > sent + 50,
                  "changes to flow")
        daemon.kill()

    stream_for_a_while()
    stream_for_a_while()
    assert load.poll() is None, load.stderr.read()
    load.kill()
    pgbq.wait(lambda: not db.sql("select from pg_stat_activity where application_name = 'pgbench'"),
              "pgbench's sessions to end")
    pgbq.sync()
