"""Every feature at a small size and at ten times that: cost must grow no faster than the work."""

from functools import partial
from typing import Callable, Iterator, NamedTuple

from bench import orders
from bench.measure import Cost, median
from bench.report import MIB, print_heading, print_row
from bench.rig import Plan, Rig

Costs = Iterator[tuple[str, Cost]]


class Case(NamedTuple):
    size: int
    unit: str
    run: Callable[[Rig, int], Costs]


def backlog(title: str, columns: str, values: str, per_transaction: int, rig: Rig,
            rows: int) -> Costs:
    rig.db.sql(f"create table t(id bigint primary key, {columns})")
    pgbq = rig.primed_pipeline()
    orders.fill(rig.db, rows, per_transaction, "t", f"g, {values}")
    yield title, rig.once(pgbq, rows)


KINDS = [("int", "g"), ("text", "'value ' || g"), ("timestamptz", "now()"), ("float8", "g / 7.0")]
many_columns = partial(
    backlog, "200 columns", ", ".join(f"c{n} {KINDS[n % 4][0]}" for n in range(199)),
    ", ".join(KINDS[n % 4][1] for n in range(199)), 100)
large_json = partial(
    backlog, "100 kB of JSON", "document jsonb",
    "(select jsonb_agg(jsonb_build_object('n', i, 'price', i / 100.0::float8, 'text',"
    " repeat(md5((g + i)::text), 5))) from generate_series(1, 500) i)", 10)
arrays = partial(
    backlog, "Arrays and numerics", "a int[], b text[], c numeric(20,4)[], d numeric, e numeric",
    "array[g, g + 1, g + 2, g + 3, g + 4], array['a b', 'c\"d', g::text], array[g / 3.0, g / 7.0],"
    " g / 13.0, g::numeric * 1e20", 1000)


def unchanged_toast(rig: Rig, rows: int) -> Costs:
    rig.db.sql("create table t(id bigint primary key, version int, body text);"
               "alter table t alter body set storage external")
    orders.fill(rig.db, rows, 1000, "t", "g, 0, repeat(md5(g::text), 128)")
    pipelines = {mode: rig.primed_pipeline(mode=mode) for mode in ("merge", "append")}
    orders.repeat_committing(rig.db, -(-rows // 10),
                             "update t set version = 1 where id between 10 * n + 1 and 10 * n + 10")
    for mode, pgbq in pipelines.items():
        yield f"Updates beside 4 kB of TOAST, {mode}", rig.once(pgbq, rows)


def busy_tables(rig: Rig, tables: int) -> Costs:
    orders.create_many(rig.db, tables)
    pipelines = {mode: rig.primed_pipeline(mode=mode) for mode in ("merge", "append")}
    orders.repeat_committing(
        rig.db, 50 * tables, "execute format('insert into t%s select g, 1, now() from"
        f" generate_series(%s, %s) g', n % {tables}, 10 * n, 10 * n + 9)")
    for mode, pgbq in pipelines.items():
        yield f"500 rows to each table in turns, {mode}", rig.once(pgbq, 500 * tables)


def many_tables(rig: Rig, tables: int) -> Costs:
    orders.create_many(rig.db, tables)
    pgbq = rig.pipeline()
    yield "`check`", rig.command(pgbq, "check")
    yield "First start", rig.once(pgbq, 0)
    yield "Later start", rig.once(pgbq, 0)


def verify(rig: Rig, rows: int) -> Costs:
    rig.db.sql(orders.CREATE)
    orders.fill(rig.db, rows, 1000)
    yield "`verify`", rig.command(rig.primed_pipeline(sandbox=rig.new_sandbox()), "verify")


def captures(rig: Rig, rows: int) -> Costs:
    rig.db.sql(orders.CREATE)
    methods = {"full": {"capture": "full"}, "xmin": {"capture": "xmin"},
               "watermark": {"capture": "watermark", "watermark": "updated_at"},
               "query": {"query": "select * from public.orders where id > 0"}}
    pipelines = {name: rig.primed_pipeline(overrides={"public.orders": settings})
                 for name, settings in methods.items()}
    orders.fill(rig.db, rows, 1000)
    rig.db.sql("vacuum analyze orders")
    for name, pgbq in pipelines.items():
        yield f"Capture by {name}", rig.once(pgbq, rows)


def tls_sink(rig: Rig, rows: int) -> Costs:
    rig.db.sql(orders.CREATE)
    sandbox = rig.new_sandbox("--discard", *rig.certificate.sandbox_flags)
    pgbq = rig.primed_pipeline(sandbox=sandbox, ca_file=str(rig.certificate.path))
    orders.fill(rig.db, rows, 1000)
    yield "TLS sink", rig.once(pgbq, rows)


CASES = {
    "columns": Case(5_000, "rows", many_columns),
    "json": Case(100, "rows", large_json),
    "arrays": Case(30_000, "rows", arrays),
    "toast": Case(3_000, "rows", unchanged_toast),
    "busy-tables": Case(100, "tables", busy_tables),
    "many-tables": Case(1_000, "tables", many_tables),
    "verify": Case(2_000, "rows", verify),
    "captures": Case(30_000, "rows", captures),
    "tls-sink": Case(30_000, "rows", tls_sink),
}


def _medians(case: Case, size: int, repeats: int) -> dict[str, Cost]:
    costs: dict[str, list[Cost]] = {}
    for _ in range(repeats):
        with Rig() as rig:
            for title, cost in case.run(rig, size):
                costs.setdefault(title, []).append(cost)
    return {title: median(runs) for title, runs in costs.items()}


def run_cases(names: list[str], plan: Plan) -> None:
    print_heading(f"At one size and ten times that, median of {plan.repeats}", "Work", "Size",
                  "Seconds", "pgbq's CPU, s", "Source's CPU, s", "Peak MiB")
    for case in (CASES[name] for name in names):
        size = plan.size(case.size)
        small, large = _medians(case, size, plan.repeats), _medians(case, 10 * size, plan.repeats)
        for title in small:
            a, b = small[title], large[title]
            print_row(title, f"{size:,} → {10 * size:,} {case.unit}",
                      *(f"{one:.2f} → {other:.2f}" for one, other in zip(a[:3], b[:3])),
                      f"{a.peak_bytes / MIB:.0f} → {b.peak_bytes / MIB:.0f}")
