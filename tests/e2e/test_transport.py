"""TLS, proxies and broken connections, for REST and gRPC alike."""

import base64
import contextlib
import re
import select
import socket
import socketserver
import threading

import pytest

from harness.certificates import certify
from harness.host import LOOPBACK
from harness.sandbox import generations


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")).decode()
        self.server.requests.append(head)
        port = re.match(r"CONNECT (?:localhost|127\.0\.0\.1):(\d+) ", head)
        login = base64.b64encode(b"pgbq:pr@xy-secret").decode()
        if not port or f"Proxy-Authorization: Basic {login}\r\n" not in head:
            self.wfile.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            return
        if int(port[1]) in self.server.forbidden:
            self.wfile.write(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")
            return
        with contextlib.suppress(OSError), \
                socket.create_connection((LOOPBACK, int(port[1]))) as target:
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {self.connection: target, target: self.connection}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    data = end.recv(65536)
                    if not data:
                        return
                    other[end].sendall(data)


class ConnectProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__((LOOPBACK, 0), Tunnel)
        self.requests = []
        self.forbidden = set()
        self.url = f"http://pgbq:pr%40xy-secret@{LOOPBACK}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def ports(self):
        return {int(re.search(r":(\d+)", request)[1]) for request in self.requests}


@pytest.fixture
def proxy():
    with ConnectProxy() as server:
        yield server
        server.shutdown()


@pytest.mark.parametrize("host", ["localhost", LOOPBACK])
def test_tls_by_name_and_by_address(secure, host):
    sandbox = secure.project.sandbox
    secure.configure(rest_endpoint=f"https://{host}:{sandbox.rest_port}",
                     grpc_endpoint=f"https://{host}:{sandbox.grpc_port}")
    secure.sync()


def test_the_systems_roots_are_the_default(secure, authority):
    secure.configure(ca_file=None)
    secure.complains("certificate is not trusted")
    secure.once(env={"SSL_CERT_FILE": str(authority.path)})
    secure.assert_equal()


@pytest.mark.parametrize("api", ["rest", "grpc"])
@pytest.mark.parametrize("flaw", ["name", "address", "authority", "expired"])
def test_a_bad_certificate_gets_no_request(secure, new_sandbox, tmp_path, authority, api, flaw):
    issuer = certify(tmp_path, "stranger", "stranger") if flaw == "authority" else authority
    certificate = certify(tmp_path, "impostor", "other.test" if flaw == "name" else "localhost",
                          issuer, days=-1 if flaw == "expired" else 1)
    impostor = new_sandbox("--require-token", *certificate.sandbox_flags)
    place = f"{LOOPBACK if flaw == 'address' else 'localhost'}:{getattr(impostor, api + '_port')}"
    secure.configure(**{f"{api}_endpoint": f"https://{place}"})
    secure.complains(f"cannot reach {place}: its TLS certificate is not trusted")
    counters = impostor.call("GET", "/sandbox/counters")
    assert not counters["calls"] and not counters["refusals"]


def test_an_unreadable_ca_file_is_named(secure, authority):
    authority.path.write_text("not a certificate")
    assert authority.path.name in secure.once(expect=78).log


def test_the_proxy_carries_rest_and_grpc_but_not_metadata(secure, proxy):
    run = secure.once("--log-level", "debug",
                      env={"HTTPS_PROXY": proxy.url, "http_proxy": proxy.url})
    secure.assert_equal()
    sandbox = secure.project.sandbox
    assert proxy.ports == {sandbox.rest_port, sandbox.grpc_port}
    assert "xy-secret" not in run.output


def test_no_proxy_exempts_both(secure, proxy):
    secure.once(env={"https_proxy": proxy.url, "NO_PROXY": "other.test, localhost"})
    secure.assert_equal()
    assert not proxy.requests


def test_http_endpoints_pass_the_proxy_by(db, pgbq, proxy):
    db.sql("create table t(id int primary key); insert into t values (1)")
    pgbq.once(env={name: proxy.url for name in ("HTTPS_PROXY", "http_proxy", "ALL_PROXY")})
    pgbq.assert_equal()
    assert not proxy.requests


def test_a_wrong_proxy_password_is_explained(secure, proxy):
    run = secure.complains("refused the tunnel with HTTP 407",
                           env={"HTTPS_PROXY": proxy.url.replace("%40", "")})
    assert "xy-secret" not in run.output


def test_a_proxy_that_forbids_grpc_is_explained(secure, proxy):
    proxy.forbidden.add(secure.project.sandbox.grpc_port)
    secure.complains("refused the tunnel with HTTP 403", env={"HTTPS_PROXY": proxy.url})


def test_a_grpc_endpoint_without_http2_is_explained(secure):
    secure.configure(grpc_endpoint=secure.settings["rest_endpoint"])
    secure.complains("it does not offer HTTP/2")


def test_large_rows_cross_tls_whole(db, secure):
    db.sql("insert into t select g, repeat(md5(g::text), 60000) from generate_series(2, 9) g")
    secure.sync()


@pytest.mark.parametrize("action", ["cut", "goaway", "end", "hang"])
def test_a_broken_call_is_made_again(db, pgbq, bq, action):
    db.sql("create table t(id int primary key)")
    pgbq.configure(append_timeout="2s")
    pgbq.start()
    fault = bq.fault("append", generations("public_t"), action=action)
    db.sql("insert into t values (1)")
    pgbq.sync()
    assert fault.fired == 1


def test_a_refusal_that_quotes_a_row_is_not_logged(db, pgbq, bq):
    db.sql("create table t(id int primary key, v text); insert into t values (1, 'private-value')")
    bq.fault("append", generations("public_t"), times="forever", code="INVALID_ARGUMENT",
             message="Cannot store private-value")
    assert "private-value" not in pgbq.complains("INVALID_ARGUMENT").output
