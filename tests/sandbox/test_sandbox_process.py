"""Flags, TLS, tokens, and the process itself."""
import contextlib
import subprocess
from pathlib import Path

import pytest
from sandbox_client import HttpError, Project, ending, started

from harness.certificates import certify
from harness.host import REPO
from harness.waiting import wait_until

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
METADATA = "/computeMetadata/v1/instance/service-accounts/default/token"


def is_gone(pid):
    try:
        return not Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return True


def test_zetasql_dies_with_the_sandbox():
    with started() as sandbox, contextlib.closing(Project(sandbox, "p")) as bq:
        assert bq.select("SELECT 1") == [["1"]]
        [child] = [pid for task in Path(f"/proc/{sandbox.process.pid}/task").iterdir()
                   for pid in (task / "children").read_text().split()]
        sandbox.process.kill()
        wait_until(lambda: is_gone(child), "ZetaSQL to end")


def test_port_in_use_is_refused(local_bigquery):
    result = subprocess.run([REPO / "sandbox/run", "--rest-port", "0", "--grpc-port",
                             str(local_bigquery.ports["grpc"])], capture_output=True, timeout=30)
    assert (result.returncode, result.stdout) == (1, b"") and b"in use" in result.stderr


@pytest.mark.parametrize("flags, status, message", [
    (["--plain-port", "65536"], 2, "from 0 to 65535"),
    (["--tls-cert", __file__, "--tls-key", __file__], 1, "a certificate and its key")])
def test_a_bad_flag_is_explained(flags, status, message):
    result = subprocess.run([REPO / "sandbox/run", "--rest-port", "0", "--grpc-port", "0", *flags],
                            capture_output=True, text=True, timeout=30)
    assert result.returncode == status and message in result.stderr


def test_discard_keeps_only_state():
    with started("--discard") as sandbox, contextlib.closing(Project(sandbox, "p")) as bq:
        for table in ("t", "_pgbq_state"):
            bq.create(table, "n:INT64")
            stream = bq.stream(table, "PENDING")
            bq.writer(stream, "n:int64").store({"n": 1}, {"n": 2}, offset=0)
            assert bq.finalize(stream) == 2 and bq.commit(table, stream).HasField("commit_time")
        assert (bq.counters()["rows"], bq.dump("t"), len(bq.dump("_pgbq_state"))) == (4, [], 2)


def test_tls_and_tokens(tmp_path):
    certificate = certify(tmp_path, "server", hosts=["127.0.0.1"])
    with started(*certificate.sandbox_flags, "--require-token", "--token-lifetime", "100",
                 cert=certificate.path) as sandbox:
        with pytest.raises(HttpError, match="^401"):
            sandbox.call("GET", "/bigquery/v2/projects/p/datasets")
        with pytest.raises(HttpError, match="^403"):
            sandbox.call("GET", METADATA)
        token = sandbox.call("GET", METADATA, headers={"Metadata-Flavor": "Google"})
        sandbox.headers = {"Authorization": "Bearer " + token["access_token"]}
        with contextlib.closing(Project(sandbox, "p")) as bq:
            bq.create("t", "n:INT64")
            writer = bq.writer("t", "n:int64")
            writer.store({})
            sandbox.control("clock", advance=token["expires_in"])
            writer.send({})
            assert ending(writer).startswith("UNAUTHENTICATED")


@pytest.mark.parametrize("path, body", [
    ("/token", "grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=e30.e30.AA"),
    ("/token", "grant_type=refresh_token&client_id=a&client_secret=b&refresh_token=c"),
    ("/v1/token", "grant_type=urn:ietf:params:oauth:grant-type:token-exchange")])
def test_unknown_credentials_get_no_token(local_bigquery, path, body):
    local_bigquery.control("credentials", type="service_account")
    with pytest.raises(HttpError, match="^400.*invalid_"):
        local_bigquery.call("POST", path, body, FORM)
