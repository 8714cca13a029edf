"""What a run costs: time, CPU on both sides, and memory."""

import contextlib
import os
import resource
import select
import statistics
import time
from pathlib import Path
from typing import Callable, NamedTuple, Sequence

from harness.postgres import Cluster
from harness.process import Process

LONGEST_RUN = 1800.0


class Cost(NamedTuple):
    seconds: float
    cpu: float
    database_cpu: float
    peak_bytes: float


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*(statistics.median(column) for column in zip(*costs)))


def live_cpu(pid: int) -> float:
    """Of the threads that are running, to the nanosecond."""
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def _parent_and_ticks(process: Path) -> tuple[str, int]:
    """The ticks include those of its children that have ended."""
    fields = (process / "stat").read_text().rpartition(")")[2].split()
    return fields[1], sum(map(int, fields[11:15]))


def cluster_cpu(cluster: Cluster) -> float:
    """Of all the server's processes, past and present."""
    postmaster = Path("/proc", (cluster.data / "postmaster.pid").read_text().split()[0])
    while True:
        # A process that ends meanwhile moves its time to its parent: then look again.
        _, before = _parent_and_ticks(postmaster)
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            everyone = map(_parent_and_ticks, Path("/proc").glob("[0-9]*"))
            living = sum(ticks for parent, ticks in everyone if parent == postmaster.name)
            if _parent_and_ticks(postmaster)[1] == before:
                return (living + before) / os.sysconf("SC_CLK_TCK")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(cluster: Cluster, start: Callable[[], Process]) -> Cost:
    """From a process's start to its exit, which must be clean."""
    database_cpu, cpu, began = cluster_cpu(cluster), _children_cpu(), time.monotonic()
    process = start()
    exited = os.pidfd_open(process.pid)
    peak = 0
    while not select.select([exited], [], [], 0.02)[0] and time.monotonic() < began + LONGEST_RUN:
        peak = max(peak, process.memory("VmHWM"))
    seconds = time.monotonic() - began
    os.close(exited)
    process.wait(timeout=1)
    return Cost(seconds, _children_cpu() - cpu, cluster_cpu(cluster) - database_cpu, peak)
