"""Google's official Node clients against the sandbox."""
import json
import subprocess
from pathlib import Path

import pytest
from sandbox_client import started

# Column: its type, what the writer is given, and what the query client returns.
COLUMNS = {
    "id": ("INTEGER", 1, 1),
    "s": ("STRING", "zażółć 🙂", "zażółć 🙂"),
    "f": ("FLOAT", -1.5e300, -1.5e300),
    "ok": ("BOOLEAN", False, False),
    "b": ("BYTES", "AP8=", {"type": "Buffer", "data": [0, 255]}),
    "n": ("NUMERIC", "-12.000000001", "-12.000000001"),
    "big": ("BIGNUMERIC", "1." + "1" * 38, "1." + "1" * 38),
    "day": ("DATE", 19782, {"value": "2024-02-29"}),
    "t": ("TIME", "23:59:59.999999", {"value": "23:59:59.999999"}),
    "dt": ("DATETIME", "2024-02-29 01:02:03.000004", {"value": "2024-02-29T01:02:03.000004"}),
    "ts": ("TIMESTAMP", "2024-02-29T01:02:03.456Z", {"value": "2024-02-29T01:02:03.456Z"}),
    "j": ("JSON", '{"a": [1, null]}', '{"a":[1,null]}'),
    "g": ("GEOGRAPHY", "POINT(1 2)", {"value": "POINT(1 2)"}),
}


def node(env, task, **arguments):
    script = Path(__file__).with_name("google_clients.js")
    result = subprocess.run(["node", script, task, json.dumps(arguments)], env=env, timeout=60,
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_what_they_write_reads_back(bq, google_env):
    fields = [{"name": name, "type": column[0]} for name, column in COLUMNS.items()] + [
        {"name": "a", "type": "INTEGER", "mode": "REPEATED"},
        {"name": "r", "type": "RECORD", "fields": [{"name": "x", "type": "STRING"}]}]
    nested = {"a": [1, 2], "r": {"x": "y"}}
    report = node(google_env, "write", projectId=bq.name, ports=bq.sandbox.ports, fields=fields,
                  row={name: column[1] for name, column in COLUMNS.items()} | nested)
    assert report == {
        "repeat": 6, "badRows": [1], "count": 1, "beforeCommit": [],
        "log": [{name: column[2] for name, column in COLUMNS.items()} | nested,
                dict.fromkeys(COLUMNS) | {"id": 2, "a": [], "r": None}],
        "cdc": [{"v": "new"}], "tables": ["cdc", "log", "view"]}


@pytest.mark.parametrize("kind, impersonate", [
    ("service_account", False), ("authorized_user", False), ("external_account", False),
    ("external_account", True), ("impersonated_service_account", False)])
def test_their_credential_flows_yield_a_working_token(tmp_path, google_env, kind, impersonate):
    with started("--require-token") as sandbox:
        credentials = sandbox.control("credentials", type=kind, impersonate=impersonate,
                                      file=str(tmp_path / "subject"))
        token = node(google_env, "token", credentials=credentials,
                     origin=f"http://127.0.0.1:{sandbox.ports['rest']}")
        assert sandbox.call("GET", "/bigquery/v2/projects/p/datasets", headers={
            "Authorization": f"Bearer {token}"}) == {"kind": "bigquery#datasetList"}
