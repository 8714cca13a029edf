"""Faults, shaping and quotas."""
import socket

import grpc
import pytest
from sandbox_client import HttpError, ending, storage_error

from harness.waiting import wait_until


@pytest.fixture
def writer(bq):
    bq.create("t", "n:INT64")
    return bq.writer("t", "n:int64")


def test_error_in_the_middle_of_a_pipeline(bq, writer):
    bq.set(reply_latency=0.05, connection_mbps=1)
    bq.fault("append", skip=1, times=2, code="INTERNAL", storage_error="KMS_SERVICE_ERROR")
    for n in range(4):
        writer.send({"n": n})
    replies = [writer.reply() for _ in range(4)]
    assert [reply.error.code for reply in replies] == [0, 13, 13, 0]
    assert storage_error(replies[1].error) == "KMS_SERVICE_ERROR"
    assert bq.dump("t") == [{"n": 0}, {"n": 3}]


def test_failed_first_request_still_sets_the_schema(bq, writer):
    bq.fault("append")
    assert writer.append({"n": 1}).error.code == 14
    writer.store({"n": 2})


@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize("action, status", [
    ("trailers", "ABORTED gone"), ("cut", "UNAVAILABLE"), ("end", "OK"),
    ("goaway", "UNAVAILABLE Closing the stream")])
def test_call_ends(bq, writer, action, status, applied):
    bq.fault("append", action=action, applied=applied, code="ABORTED", message="gone")
    writer.send({"n": 1})
    assert ending(writer).startswith(status)
    assert len(bq.dump("t")) == applied
    bq.writer("t", "n:int64").store({})


@pytest.mark.parametrize("action, survives", [("cut", False), ("goaway", True)])
def test_other_calls_on_the_connection(bq, writer, action, survives):
    other = bq.writer("t", "n:int64")
    other.store({})
    bq.fault("append", action=action)
    writer.send({})
    ending(writer)
    if survives:
        other.store({})
    else:
        assert ending(other).startswith("UNAVAILABLE")


def test_goaway_is_a_real_frame(bq, writer):
    with socket.create_connection(("127.0.0.1", bq.sandbox.ports["grpc"]), 30) as link:
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000040000000000"))
        frames = link.makefile("rb")

        def read_until(kind):
            while (head := frames.read(9))[3] != kind:
                frames.read(int.from_bytes(head[:3], "big"))
            return frames.read(int.from_bytes(head[:3], "big"))

        read_until(4)   # SETTINGS
        bq.fault("append", action="goaway")
        writer.send({})
        assert read_until(7)[4:8] == bytes(4)   # GOAWAY with NO_ERROR


def test_stored_and_never_answered(bq, writer):
    bq.fault("append", action="hang", applied=True)
    writer.send({"n": 1})
    wait_until(lambda: bq.dump("t"), "the row")
    bq.sandbox.control("expire", what="connections", match=bq.match)
    assert ending(writer).startswith("ABORTED")


def test_cancelled_call_is_released(bq, writer):
    bq.fault("append", action="hang", applied=True)
    writer.send({})
    wait_until(lambda: bq.dump("t"), "the row")
    writer.call.cancel()
    wait_until(lambda: not bq.counters()["tables"][f"{bq.name}.d.t"]["open_connections"],
               "the call to be released")


def test_stall_until_cleared(bq, writer):
    path = f"/sandbox/faults/{bq.fault('append', action='stall', times='forever')}"
    writer.send({"n": 1})
    wait_until(lambda: bq.sandbox.call("GET", path)["fired"], "the stall")
    assert bq.dump("t") == []
    bq.sandbox.call("DELETE", path)
    assert writer.reply().HasField("append_result")


def test_row_errors_by_value(bq, writer):
    bq.fault("append", action="row_errors", column="n", value=7, times="forever")
    writer.store({"n": 1})
    assert [e.index for e in writer.append({"n": 2}, {"n": 7}).row_errors] == [1]
    assert bq.dump("t") == [{"n": 1}]


def test_commit_whose_reply_is_lost(bq, writer):
    stream = bq.stream("t", "PENDING")
    bq.writer(stream, "n:int64").store({"n": 1})
    bq.finalize(stream)
    bq.fault("BatchCommitWriteStreams", action="cut", applied=True)
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        bq.commit("t", stream)
    assert bq.dump("t") == [{"n": 1}]


def test_rest_faults(bq):
    bq.fault("tables.insert", status=403, reason="rateLimitExceeded")
    bq.fault("tables.insert", status=502, body="<html>")
    bq.fault("tables.insert", action="cut", applied=True)
    for error, text in ((HttpError, "403.*rateLimitExceeded"), (HttpError, "^502 <html>$"),
                        (ConnectionError, None), (HttpError, "409")):
        with pytest.raises(error, match=text):
            bq.create("t", "n:INT64")


def test_query_fault_matches_a_table_behind_a_view(bq, writer):
    bq.view("v", "SELECT n FROM d.t")
    bq.sandbox.control("faults", on="jobs.query", match=f"^{bq.name}.d.t$", sql="COUNT")
    assert bq.select("SELECT COUNT(1) FROM UNNEST([1])") == [["1"]]
    assert bq.select("SELECT n FROM d.v") == []
    with pytest.raises(HttpError, match="503"):
        bq.query("SELECT COUNT(*) FROM d.v")


def test_outage(bq, writer):
    bq.fault("*", action="trailers", times="forever")
    writer.send({})
    assert ending(writer).startswith("UNAVAILABLE")
    with pytest.raises(HttpError, match="503"):
        bq.rest("GET", "datasets/d")
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        bq.stream("t")


def test_quotas(bq, writer):
    bq.set(quota_window=1000, append_bytes=1, table_updates=1, stream_creations=0)
    assert "Exceeds 'AppendRows throughput' quota" in writer.append({}).error.message
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        bq.stream("t")
    bq.rest("PATCH", "datasets/d/tables/t", {"description": "once"})
    with pytest.raises(HttpError, match="403.*rateLimitExceeded"):
        bq.rest("PATCH", "datasets/d/tables/t", {"description": "twice"})


@pytest.mark.parametrize("path, body", [
    ("faults", {"on": "nothing"}), ("faults", {"on": "append", "action": "explode"}),
    ("faults", {"on": "append", "code": "NOPE"}), ("faults", {"on": "append", "match": "("}),
    ("settings", {"typo": 1}), ("settings", {"schema_delay": "1"}), ("clock", {"advance": -1})])
def test_bad_control_call(bq, path, body):
    with pytest.raises(HttpError, match="^400"):
        bq.sandbox.control(path, **body)
