"""The running daemon: its delay under a steady load, and its cost at rest."""

import bisect
import statistics
import time

from bench import orders
from bench.measure import LONGEST_RUN, cluster_cpu, live_cpu
from bench.report import MIB, print_heading, print_row
from bench.rig import Plan, Rig, delivered
from harness.pipeline import Pipeline
from harness.process import Process

RATE = 1000
POLL_PAUSE = 0.002


def delays(rig: Rig, pgbq: Pipeline, transactions: int) -> list[float]:
    """From each row's making to the first poll that finds the sandbox has accepted it.

    That is an upper bound: it includes the commit and the wait for the poll."""
    before, first = delivered(pgbq), rig.db.value("select coalesce(max(id), 0) from orders")
    load = rig.pgbench(f"insert into orders select {orders.VALUES} from nextval('ids') g",
                       "--rate", str(RATE), "--transactions", str(transactions))
    counts, times = [0], [0.0]
    while counts[-1] < transactions:
        counts.append(delivered(pgbq) - before)
        times.append(time.time())
        assert not load.poll(), load.communicate()[1]
        pgbq.check_alive()
        time.sleep(POLL_PAUSE)
    load.communicate()
    made = rig.db.sql("select extract(epoch from updated_at)::float8 from orders where id > %s"
                      " order by id", first)
    return [times[bisect.bisect_left(counts, n + 1)] - at for n, (at,) in enumerate(made)]


def latency(plan: Plan) -> None:
    transactions = plan.size(10 * RATE)
    print_heading(f"Commit to acknowledgement: {transactions:,} transactions at {RATE:,} a second,"
                  f" median of {plan.repeats}", "Mode", "p50, ms", "p99, ms")
    for mode in ("merge", "append"):
        with Rig() as rig:
            rig.db.sql(f"{orders.CREATE}; create sequence ids")
            pgbq = rig.primed_pipeline(mode=mode)
            pgbq.start(timeout=LONGEST_RUN)
            runs = [statistics.quantiles(delays(rig, pgbq, transactions), n=100)
                    for _ in range(plan.repeats)]
        print_row(mode, *(f"{statistics.median(run[cut] for run in runs) * 1000:.1f}"
                          for cut in (49, 98)))


def idle(plan: Plan) -> None:
    """One window for each size, since a window is itself an average."""
    seconds = max(10, plan.size(30))
    print_heading(f"At rest for {seconds} s", "Tables", "Resident MiB", "CPU, % of a core",
                  "Source's CPU, %")
    for tables in (1, plan.size(1000), plan.size(10_000)):
        with Rig() as rig:
            orders.create_many(rig.db, tables)
            pgbq = rig.primed_pipeline()
            daemon = pgbq.start(timeout=LONGEST_RUN)
            pgbq.wait(lambda: is_quiet(daemon), "the start to be over", LONGEST_RUN)
            cpu, source_cpu = live_cpu(daemon.pid), cluster_cpu(rig.cluster)
            time.sleep(seconds)
            print_row(f"{tables:,}", f"{daemon.memory('VmRSS') / MIB:.1f}",
                      f"{(live_cpu(daemon.pid) - cpu) / seconds * 100:.3f}",
                      f"{(cluster_cpu(rig.cluster) - source_cpu) / seconds * 100:.1f}")


def is_quiet(daemon: Process) -> bool:
    cpu = live_cpu(daemon.pid)
    time.sleep(1)
    return live_cpu(daemon.pid) - cpu < 0.02
