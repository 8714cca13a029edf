"""The servers of one benchmark, and pgbq with its default settings between them."""

import contextlib
import itertools
import subprocess
from typing import Any, NamedTuple, Optional, Sequence

from bench.measure import LONGEST_RUN, Cost, measure
from harness.certificates import certify
from harness.host import LOOPBACK
from harness.pipeline import Pipeline
from harness.postgres import Cluster
from harness.process import Process
from harness.sandbox import Project, Sandbox, generations

# Room for a slot for each run, and for ten thousand tables in one transaction.
SERVER = {"shared_buffers": "256MB", "max_replication_slots": "200",
          "max_locks_per_transaction": "1024"}


class Plan(NamedTuple):
    scale: float
    repeats: int

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))


class Rig(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count(1)

    def __enter__(self) -> "Rig":
        try:
            self.cluster = self.new_cluster()
            self.db = self.cluster.create_database("shop")
            self.certificate = certify(self.cluster.directory, "localhost")
            self.cluster.serve_tls(self.certificate)
            self.sandbox = self.new_sandbox("--discard")
        except BaseException:
            self.close()
            raise
        return self

    def new_cluster(self) -> Cluster:
        cluster = Cluster(SERVER)
        self.callback(cluster.destroy)
        return cluster.create()

    def new_sandbox(self, *flags: str) -> Sandbox:
        sandbox = Sandbox(*flags)
        self.callback(sandbox.stop)
        return sandbox

    def new_name(self) -> str:
        return f"bench{next(self._numbers)}"

    def new_project(self, sandbox: Optional[Sandbox] = None) -> Project:
        return Project(sandbox or self.sandbox, f"project-{self.new_name()}")

    def source(self, tls: bool = True) -> str:
        return f"{self.db.conninfo()} sslmode={'require' if tls else 'disable'}"

    def pipeline(self, tls: bool = True, sandbox: Optional[Sandbox] = None,
                 **settings: Any) -> Pipeline:
        pgbq = Pipeline(self.db, self.new_project(sandbox), self.new_name())
        self.callback(pgbq.close)
        pgbq.configure(source=self.source(tls), poll_interval=None, checkpoint_interval=None,
                       **settings)
        return pgbq

    def primed_pipeline(self, **settings: Any) -> Pipeline:
        """With its first copy done: what is written from now on is its backlog."""
        pgbq = self.pipeline(**settings)
        pgbq.once(timeout=LONGEST_RUN)
        return pgbq

    def once(self, pgbq: Pipeline, rows: int) -> Cost:
        """One `run --once`, which must deliver that many rows."""
        before = delivered(pgbq)
        cost = self.command(pgbq, "run", "--once")
        arrived = delivered(pgbq) - before
        assert arrived >= rows, f"{arrived} of {rows} rows arrived:\n{pgbq.transcript()}"
        return cost

    def command(self, pgbq: Pipeline, *arguments: str) -> Cost:
        return measure(self.cluster, lambda: pgbq.spawn(*arguments))

    def program(self, command: Sequence[str]) -> Cost:
        """Of another program, PostgreSQL's for preference."""
        environment = self.cluster.environment()
        environment["GCE_METADATA_HOST"] = f"{LOOPBACK}:{self.sandbox.plain_port}"
        output = self.cluster.directory / self.new_name()
        return measure(self.cluster, lambda: Process(command, environment, output))

    def pgbench(self, script: str, *arguments: str) -> "subprocess.Popen[str]":
        path = self.cluster.directory / self.new_name()
        path.write_text(script)
        return self.db.client("pgbench", ["-n", "-M", "prepared", "-f", str(path), *arguments])


def delivered(pgbq: Pipeline) -> int:
    return pgbq.project.count("rows", generations(r"public_\w+"))
