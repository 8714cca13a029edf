"""Scripted failures: which call they hit. Each port acts them out in its own way."""
import asyncio
import fnmatch
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc

from . import protos
from .errors import Json, NotFound, Refusal, Unavailable, check_keys, integer
from .settings import pattern

ROW_ACTIONS = ["row_errors", "lose_rows"]
ACTIONS = "error trailers cut hang stall delay end goaway".split() + ROW_ACTIONS
KEYS = ("on match sql skip times applied action code message storage_error status reason body "
        "seconds column value")


class Fault:
    def __init__(self, number: int, spec: Json, methods: Sequence[str]) -> None:
        self.id = number
        self.spec = check_keys(spec, KEYS, "a fault")
        self.methods = _select(spec.get("on"), methods)
        self.match = pattern(spec.get("match"))
        self.sql = pattern(spec["sql"]) if "sql" in spec else None
        self.skip = integer(spec.get("skip", 0), "skip")
        times = spec.get("times", 1)
        self.times = float("inf") if times == "forever" else integer(times, "times")
        self.action: str = spec.get("action", "error")
        self.applied = bool(spec.get("applied"))
        self.seen = self.fired = 0
        self.cleared = asyncio.Event()
        self._check()

    def _check(self) -> None:
        spec = self.spec
        if self.action not in ACTIONS:
            raise Refusal(f'unknown action "{self.action}"; there are: {", ".join(ACTIONS)}')
        if spec.get("code", "UNAVAILABLE") not in grpc.StatusCode.__members__:
            raise Refusal(f"unknown gRPC code {spec['code']!r}; give its name")
        if spec.get("storage_error", "TABLE_NOT_FOUND") not in protos.storage_error_codes():
            raise Refusal(f"unknown StorageError {spec['storage_error']!r}; give its name")
        if self.action == "delay" and not isinstance(spec.get("seconds"), (int, float)):
            raise Refusal('a delay needs "seconds"')
        if self.action in ROW_ACTIONS and ("value" not in spec or self.methods != {"append"}):
            raise Refusal(f'{self.action} needs a "value", and "on": "append"')
        self.refusal()

    def refusal(self) -> Refusal:
        spec = self.spec
        error = Unavailable(spec.get("message", "The service is currently unavailable."),
                            spec.get("storage_error", ""))
        error.code = spec.get("code", error.code)
        error.status = integer(spec.get("status", error.status), "status")
        error.reason = spec.get("reason", error.reason)
        error.body = spec.get("body")
        error.injected = True
        return error

    async def wait(self) -> None:
        if self.action == "stall":
            await self.cleared.wait()
        else:
            await asyncio.sleep(self.spec["seconds"])

    def describe(self) -> Json:
        return {**self.spec, "id": self.id, "seen": self.seen, "fired": self.fired}


async def around(fault: Fault | None, serve: Callable[[], Awaitable[Any]],
                 fail: Callable[[Fault], Awaitable[Any]]) -> Any:
    """Serve a call, or not, before or after the fault; fail acts out all but the waits."""
    if fault is None:
        return await serve()
    reply = await serve() if fault.applied else None
    if fault.action not in ("stall", "delay"):
        return await fail(fault)
    await fault.wait()
    return reply if fault.applied else await serve()


def _select(on: object, methods: Sequence[str]) -> set[str]:
    selected: set[str] = set()
    for name in on if isinstance(on, list) and on else [on]:
        found = {m for m in methods
                 if m == name or (m != "token" and fnmatch.fnmatchcase(m, str(name)))}
        if not found:
            raise Refusal(f'"on": {name!r} selects none of: {", ".join(methods)}')
        selected |= found
    return selected


class Faults:
    def __init__(self) -> None:
        self.methods: list[str] = []
        self.active: dict[int, Fault] = {}
        self._ids = itertools.count(1)

    def add(self, spec: Json) -> Fault:
        fault = Fault(next(self._ids), spec, self.methods)
        self.active[fault.id] = fault
        return fault

    def get(self, number: int) -> Fault:
        if number not in self.active:
            raise NotFound(f"no fault {number}")
        return self.active[number]

    def clear(self, fault: Fault) -> None:
        self.active.pop(fault.id).cleared.set()

    def take(self, method: str, resources: Sequence[str], sql: str = "",
             rows_match: Callable[[Fault], bool] | None = None) -> Fault | None:
        """The first fault due on this call. With rows_match, only ROW_ACTIONS are looked at."""
        for fault in self.active.values():
            if (method in fault.methods and fault.fired < fault.times
                    and (fault.action in ROW_ACTIONS) == (rows_match is not None)
                    and any(map(fault.match.search, resources))
                    and (fault.sql is None or fault.sql.search(sql))
                    and (rows_match is None or rows_match(fault))):
                fault.seen += 1
                if fault.seen > fault.skip:
                    fault.fired += 1
                    return fault
        return None
