"""The HTTP endpoints, and the control socket."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess

import pytest

from harness.host import LOOPBACK, REPO

TABLE = "create table t(id int primary key); insert into t values (1), (2)"


def samples(pgbq):
    lines = [line for line in pgbq.get("/metrics")[1].splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}


def control_socket(pgbq):
    path, = pgbq.directory.glob("*.sock")
    return path


@pytest.mark.cluster(max_slot_wal_keep_size="1GB")
def test_the_metrics_are_those_that_the_alerts_and_the_dashboard_use(db, pgbq):
    db.sql(TABLE)
    pgbq.listen()
    pgbq.start()
    pgbq.sync()
    db.sql("delete from t where id = 1")
    pgbq.wait_confirmed()
    used = {name for path in (REPO / "packaging" / "monitoring").iterdir()
            for name in re.findall(r"\bpgbq_\w+", path.read_text())}

    def all_served():
        assert set(re.findall(r"# TYPE (\w+)", pgbq.get("/metrics")[1])) == used
        return True
    pgbq.wait(all_served, "every metric")
    found = samples(pgbq)
    assert found['pgbq_rows_total{table="public.t",op="DELETE"}'] == 1
    assert found['pgbq_table_state{table="public.t",state="streaming"}'] == 1
    assert (found["pgbq_ready"], found["pgbq_standby"]) == (1, 0)


def test_promtool_accepts_the_metrics_whatever_the_names(db, pgbq):
    promtool = shutil.which("promtool", path=f"{os.environ['PATH']}:{REPO}/build/bin")
    if not promtool:
        pytest.skip("needs promtool")
    db.sql('create table "a""b\\c\nd"(id int primary key)')
    pgbq.listen()
    pgbq.start()
    pgbq.wait_state(("public", 'a"b\\c\nd'), "streaming")
    text = pgbq.get("/metrics")[1]
    assert r'table="public.\"a\"\"b\\c\nd\""' in text
    check = subprocess.run([promtool, "check", "metrics"], input=text, text=True,
                           capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_without_its_source_the_daemon_is_healthy_but_not_ready(db, pgbq, new_proxy):
    db.sql(TABLE)
    proxy = new_proxy(db.cluster.port)
    pgbq.configure(source=db.conninfo(port=proxy.port))
    pgbq.listen()
    daemon = pgbq.start()
    proxy.close()
    pgbq.wait_log(daemon, "could not connect")
    assert (pgbq.get("/healthz")[0], pgbq.get("/readyz")[0]) == (200, 503)
    assert samples(pgbq)["pgbq_ready"] == 0
    assert json.loads(pgbq.get("/status")[1])["phase"] == "starting"


def test_the_endpoints_are_read_only_and_outlast_a_silent_client(db, pgbq):
    db.sql(TABLE)
    pgbq.listen()
    daemon = pgbq.start()
    host, port = pgbq.settings["listen"].split(":")
    with socket.create_connection((host, int(port))) as silent:
        silent.sendall(b"GET /met")
        connection = http.client.HTTPConnection(pgbq.settings["listen"])
        connection.request("POST", "/status", "{}")
        assert connection.getresponse().status == 405
        connection.close()
        assert pgbq.get("/healthz") == (200, "ok\n")
        daemon.stop()


def test_a_port_that_is_taken_is_named(pgbq):
    with socket.create_server((LOOPBACK, 0)) as taken:
        address = f"{LOOPBACK}:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}" in pgbq.fails("run", "--listen", address)


def test_the_socket_is_private_and_goes_with_the_daemon(db, pgbq):
    db.sql(TABLE)
    daemon = pgbq.start()
    path = control_socket(pgbq)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    daemon.stop()
    assert not path.exists()


def test_a_frozen_daemon_does_not_hang_status(db, pgbq):
    db.sql(TABLE)
    daemon = pgbq.start()
    pgbq.wait_confirmed()
    daemon.signal(signal.SIGSTOP)
    status = pgbq.command("status")
    assert "did not answer" in status.log and "Held by" in status.stdout


def test_the_socket_of_a_killed_daemon_is_replaced(db, pgbq):
    db.sql(TABLE)
    pgbq.start().kill()
    assert control_socket(pgbq) and "ready" not in pgbq.status()
    pgbq.start()
    pgbq.wait(lambda: pgbq.status().get("ready"), "the new daemon to answer")


def test_a_folder_that_others_can_write_in_is_refused(pgbq):
    folder = pgbq.directory / "shared"
    folder.mkdir()
    folder.chmod(0o777)
    process = pgbq.command("run", "--control-socket", str(folder / "s"), expect=78)
    assert "others can write" in process.log


def test_a_file_in_the_place_of_the_socket_is_kept(pgbq):
    process = pgbq.command("run", "--control-socket", str(pgbq.config_file), expect=78)
    assert "in the way" in process.log and pgbq.config_file.is_file()


def test_two_pipelines_cannot_share_a_socket(db, pgbq, bq, new_pipeline):
    db.sql(TABLE)
    other = new_pipeline(db, bq)
    for pipeline in (pgbq, other):
        pipeline.configure(control_socket=str(pgbq.directory / "both.sock"))
    pgbq.start()
    assert "another pipeline" in other.command("run", expect=78).log
    assert other.status()["pipeline"] == other.name


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_standby_gets_the_socket_and_the_port_only_when_it_takes_over(db, pgbq, end):
    db.sql(TABLE)
    pgbq.listen()
    first = pgbq.start()
    pgbq.sync()
    inode = control_socket(pgbq).stat().st_ino
    second = pgbq.spawn("run")
    pgbq.wait_log(second, "waiting for")
    pgbq.assert_stays(lambda: control_socket(pgbq).stat().st_ino == inode, "the first keeps it",
                      seconds=1.5)
    assert pgbq.status()["ready"]
    getattr(first, end)()
    pgbq.wait_log(second, "listening on")
    pgbq.wait(lambda: pgbq.status().get("ready"), "the second to answer")
    assert pgbq.get("/readyz")[0] == 200


def test_a_standby_says_so_in_its_metrics(db, pgbq):
    db.sql(TABLE)
    pgbq.start()
    pgbq.listen()
    pgbq.wait_log(pgbq.spawn("run"), "waiting for")
    pgbq.wait(lambda: samples(pgbq)["pgbq_standby"] == 1, "the standby")
    assert pgbq.get("/readyz")[0] == 503


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")
def test_root_reaches_a_services_daemon_and_other_users_do_not(db, pgbq, cleanup):
    db.sql(TABLE)
    binary = shutil.copy(pgbq.binary, pgbq.directory)
    shutil.chown(pgbq.directory, "nobody")
    pgbq.directory.chmod(0o755)

    def spawn(user, *arguments):
        return cleanup.enter_context(subprocess.Popen(
            [binary, *arguments, "--config", pgbq.config_file], user=user, cwd=pgbq.directory,
            env=pgbq.environment({}), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
    daemon = spawn("nobody", "run")
    cleanup.callback(daemon.kill)
    pgbq.wait(lambda: pgbq.status().get("ready"), "the daemon to answer root")
    assert "ready" not in json.load(spawn("daemon", "status", "--json").stdout)
    assert spawn("daemon", "drop", "--yes").wait(30) == 1
    assert daemon.poll() is None and db.slot(pgbq.name)


@pytest.mark.parametrize("greeting, complaint", [(b"", "ended before it answered"),
                                                 (b"220 hello\n", "is not pgbq")])
def test_status_reads_the_stored_state_if_no_daemon_answers_properly(pgbq, greeting, complaint):
    pgbq.configure(control_socket=str(pgbq.directory / "other.sock"))
    with socket.create_server(pgbq.settings["control_socket"], family=socket.AF_UNIX) as other:
        other.settimeout(30)
        status = pgbq.spawn("status")
        with other.accept()[0] as caller:
            caller.sendall(greeting)
    status.wait()
    assert complaint in status.log and "none yet" in status.stdout


def test_a_request_of_another_version_is_refused_and_harms_nothing(db, pgbq):
    db.sql(TABLE)
    pgbq.start()
    with socket.socket(socket.AF_UNIX) as caller, caller.makefile() as lines:
        caller.settimeout(30)
        caller.connect(str(control_socket(pgbq)))
        caller.sendall(b'{"ask": "pause"}\n')
        _, answer = map(json.loads, lines)
    assert "same version" in answer["error"]["hint"]
    assert pgbq.status()["running"]
