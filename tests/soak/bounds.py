"""Peak memory under each kind of strain, at the default setting: `make soak-bounds`."""

import contextlib
import sys
from typing import Callable

from harness.host import unwind_on_sigterm
from harness.pipeline import Pipeline
from harness.postgres import Cluster
from harness.process import Process
from harness.sandbox import Project, Sandbox, generations

MIB = 2 ** 20
LONG = 1200.0
TABLE = "create table t(id int primary key, v text); alter table t alter v set storage external"


def _start(pgbq: Pipeline) -> Process:
    pgbq.database.sql(TABLE)
    daemon = pgbq.start()
    pgbq.wait_state("t", "streaming")
    return daemon


def _await_rows(pgbq: Pipeline, rows: int) -> None:
    pgbq.wait_confirmed(LONG)
    sent = pgbq.project.count("rows", generations("public_t"))
    assert sent >= rows, f"BigQuery was sent {sent} rows of {rows}"


def _is_full(pgbq: Pipeline) -> bool:
    status = pgbq.status()
    return bool(status["memory_used"] >= status["memory_limit"])


def one_transaction_of_20_million_rows(pgbq: Pipeline) -> Process:
    daemon = _start(pgbq)
    pgbq.database.sql("insert into t select g, 'x' from generate_series(1, 20000000) g")
    _await_rows(pgbq, 20_000_000)
    return daemon


def a_sink_that_stalls_before_500_mb(pgbq: Pipeline) -> Process:
    daemon = _start(pgbq)
    with pgbq.project.stall():
        pgbq.database.sql("insert into t select g, repeat('x', 500) from generate_series(1, 1e6) g")
        pgbq.wait(lambda: _is_full(pgbq), "the memory setting to be reached", LONG)
        pgbq.assert_stays(lambda: daemon.status is None, "it waits", 5)
    _await_rows(pgbq, 1_000_000)
    return daemon


def five_values_of_100_mb(pgbq: Pipeline) -> Process:
    daemon = _start(pgbq)
    pgbq.database.sql("insert into t select g, repeat('x', 1e8::int) from generate_series(1, 5) g")
    _await_rows(pgbq, 5)
    assert pgbq.project.count("rows", "_pgbq_rejected") >= 500
    return daemon


def ten_thousand_tables_of_10_columns(pgbq: Pipeline) -> Process:
    columns = ", ".join(f"c{number} text" for number in range(9))
    groups = [range(first, first + 100) for first in range(0, 10000, 100)]
    for group in groups:
        pgbq.database.sql(";".join(f"create table t{n}(id int primary key, {columns})"
                                   for n in group))
    pgbq.configure(poll_interval=None, checkpoint_interval=None)
    daemon = pgbq.start(timeout=LONG)
    pgbq.wait(lambda: daemon.log.count("copied table") >= 10000, "the copies", LONG)
    for group in groups:
        pgbq.database.sql(";".join(f"insert into t{n} values (1)" for n in group))
    pgbq.wait_confirmed(LONG)
    return daemon


STRAINS: list[Callable[[Pipeline], Process]] = [
    _start, one_transaction_of_20_million_rows, a_sink_that_stalls_before_500_mb,
    five_values_of_100_mb, ten_thousand_tables_of_10_columns]


def peak_under(strain: Callable[[Pipeline], Process]) -> int:
    with contextlib.ExitStack() as stack:
        cluster = Cluster()
        stack.callback(cluster.destroy)
        sandbox = Sandbox("--discard")
        stack.callback(sandbox.stop)
        pgbq = stack.enter_context(contextlib.closing(Pipeline(
            cluster.create().create_database("bounds"), Project(sandbox, "bounds"), "bounds")))
        peak = strain(pgbq).peak_memory
    return peak


def main(wanted: list[str]) -> None:
    unwind_on_sigterm()
    names = {"idle" if strain is _start else strain.__name__.replace("_", " "): strain
             for strain in STRAINS}
    chosen = [name for name in names if not wanted or any(word in name for word in wanted)]
    if not chosen:
        sys.exit(f"ONLY takes a word from one of: {'; '.join(names)}")
    for name in chosen:
        print(f"{name:40}{peak_under(names[name]) / MIB:7.0f} MiB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
