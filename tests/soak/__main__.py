"""The command behind `make soak` and `make soak-mutants`."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness.host import pgbq_binary, unwind_on_sigterm
from soak.checker import Verdict
from soak.mutants import MUTANTS, build
from soak.runner import soak


def show_progress(verdict: Verdict) -> None:
    print(f"{verdict.faults.total()} faults", end="\r" if sys.stdout.isatty() else "\n", flush=True)


def is_caught(name: str, seed: int, faults: int) -> bool:
    with tempfile.TemporaryDirectory(prefix="pgbq-mutant-") as tree:
        verdict = soak(build(MUTANTS[name], Path(tree)), seed, faults)
    finding = MUTANTS[name].finding
    count = getattr(verdict, finding)
    print(f"{name}: caught, with {finding} = {count}" if count else f"{verdict}\n{name}: MISSED")
    return bool(count)


def main() -> int:
    parser = argparse.ArgumentParser(prog="soak")
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mutants", action="store_true", help="soak the faulty builds instead")
    options = parser.parse_args()
    unwind_on_sigterm()
    if options.mutants:
        return 0 if all([is_caught(name, options.seed, options.faults) for name in MUTANTS]) else 1
    verdict = soak(pgbq_binary(), options.seed, options.faults, show_progress)
    print(verdict)
    return 0 if verdict.clean else 1


sys.exit(main())
