"""Flags and start-up."""
import argparse
import asyncio
import dataclasses
import functools
import gc
import json
import os
import signal
import ssl
import sys
from pathlib import Path
from typing import Any

from . import protos, settings
from .errors import Refusal
from .rest import http
from .rest.control import Control
from .rest.router import Router
from .world import World
from .write.server import WriteServer


def _setting(name: str, text: str) -> Any:
    kind = type(settings.DEFAULTS[name])
    try:
        return settings.checked(name, text.split(",") if kind is tuple
                                else text if kind is str else json.loads(text))
    except Refusal as error:
        raise argparse.ArgumentTypeError(error.message) from None
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a value of type {kind.__name__}") from None


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("expected a port from 0 to 65535")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="sandbox/run", description="A strict local BigQuery. See docs/sandbox.md.")
    add = parser.add_argument
    add("--rest-port", type=_port, required=True, metavar="N", help="0 picks a free port")
    add("--grpc-port", type=_port, required=True, metavar="N", help="0 picks a free port")
    add("--plain-port", type=_port, metavar="N", help="also serve the REST port without TLS")
    add("--ports-file", type=Path, metavar="PATH", help="write the ports there, as JSON")
    add("--tls-cert", type=Path, metavar="PATH", help="serve TLS with this certificate")
    add("--tls-key", type=Path, metavar="PATH", help="and this key")
    add("--require-token", action="store_true", help="refuse calls without a live token")
    add("--discard", action="store_true", help="count rows; keep only those of _pgbq_state*")
    add("--realistic", action="store_true", help="start from the real delays and quotas")
    add("--max-streams", type=int, default=0, metavar="N", help="calls per HTTP/2 connection")
    add("--verbose", action="store_true", help="log every call")
    for name, default in settings.DEFAULTS.items():
        add("--" + name.replace("_", "-"), type=functools.partial(_setting, name), metavar="X",
            help=f"default: {default or json.dumps(default)}")
    args = parser.parse_args()
    if bool(args.tls_cert) != bool(args.tls_key):
        parser.error("--tls-cert and --tls-key go together")
    return args


async def _serve(args: argparse.Namespace) -> None:
    given = {k: v for k, v in vars(args).items() if k in settings.DEFAULTS and v is not None}
    base = settings.REALISTIC if args.realistic else settings.Settings()
    world = World(dataclasses.replace(base, **given), args.discard, args.require_token,
                  args.verbose)
    context = pair = None
    if args.tls_cert:
        pair = (args.tls_key.read_bytes(), args.tls_cert.read_bytes())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(args.tls_cert, args.tls_key)
        except ssl.SSLError:
            raise OSError(f"{args.tls_cert} and {args.tls_key} must be a certificate and its key,"
                          " in PEM") from None
    protos.storage_pool()
    writes = WriteServer(world, args.grpc_port, pair, args.max_streams)
    await writes.start()
    serve = functools.partial(http.serve, Router(world, Control(world, writes)))
    ports = {"grpc": writes.port}
    for name, port, tls in (("rest", args.rest_port, context), ("plain", args.plain_port, None)):
        if port is not None:
            server = await asyncio.start_server(serve, "127.0.0.1", port, ssl=tls, backlog=1024)
            ports[name] = server.sockets[0].getsockname()[1]
    world.auth.url = f"{'https' if context else 'http'}://127.0.0.1:{ports['rest']}"
    if args.ports_file:
        args.ports_file.write_text(json.dumps(ports))
    print("ready", flush=True)
    await asyncio.Future()


def main() -> None:
    args = _arguments()
    if not protos.ZETASQL.exists():
        sys.exit(f"sandbox: its npm packages are missing; run: npm ci --prefix {protos.ROOT}")
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))   # there is nothing to save
    sys.setrecursionlimit(4000)     # JSON nests 500 deep
    gc.set_threshold(200_000, 50, 1000)     # rows hold no cycles, and there are millions
    try:
        asyncio.run(_serve(args))
    except OSError as error:
        print(f"sandbox: cannot start: {error}", file=sys.stderr, flush=True)
        os._exit(1)
