"""Stopping, reloading, and what systemd is told."""

import os
import signal
import socket
import subprocess

import pytest

from harness.sandbox import generations

TABLE = "create table t(id int primary key); insert into t values (1)"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_what_is_on_its_way(db, pgbq, bq, number):
    db.sql(TABLE)
    daemon = pgbq.start()
    pgbq.sync()
    with bq.stall(generations("public_t")) as stall:
        before = db.lsn()
        db.sql("insert into t values (2)")
        pgbq.wait_fired(stall)
        daemon.signal(number)
        pgbq.wait_log(daemon, "stopping on SIG")
    daemon.wait()
    pgbq.assert_equal()
    assert pgbq.confirmed() > before


def test_a_second_signal_exits_at_once_and_loses_nothing(db, pgbq, bq):
    db.sql(TABLE)
    daemon = pgbq.start()
    pgbq.sync()
    with bq.stall() as stall:
        db.sql("insert into t values (2)")
        pgbq.wait_fired(stall)
        daemon.signal(signal.SIGTERM)
        pgbq.wait_log(daemon, "stopping on SIGTERM")
        daemon.signal(signal.SIGINT)
        daemon.wait(expect=1)
    pgbq.sync()


def test_once_that_is_stopped_early_does_not_report_success(db, pgbq):
    db.sql(TABLE)
    pgbq.start()
    once = pgbq.spawn("run", "--once")
    pgbq.wait_log(once, "waiting for")
    once.signal(signal.SIGTERM)
    once.wait(expect=1)


def test_signals_are_answered_while_the_source_is_silent(db, pgbq, new_proxy):
    proxy = new_proxy(db.cluster.port)
    proxy.freeze()
    pgbq.configure(source=db.conninfo(port=proxy.port), source_timeout="10m")
    pgbq.listen()
    daemon = pgbq.spawn("run")
    pgbq.wait_log(daemon, "listening on")
    assert pgbq.get("/healthz")[0] == 200
    pgbq.reload()
    pgbq.wait_log(daemon, "reloaded")
    daemon.stop()


def test_a_reload_takes_new_tables_and_log_settings(db, pgbq):
    db.sql(f"{TABLE}; create table u(id int primary key); insert into u values (1)")
    pgbq.configure(tables=["public.t"], status_interval="1h")
    daemon = pgbq.start()
    pgbq.sync("t")
    pgbq.configure(tables=["public.*"], status_interval="50ms", log_format="json")
    pgbq.reload()
    pgbq.sync()
    pgbq.wait_log(daemon, '"message":"status: ')


def test_a_setting_that_needs_a_restart_refuses_the_whole_reload(db, pgbq, bq):
    db.sql(TABLE)
    daemon = pgbq.start()
    pgbq.configure(memory="32MiB", log_format="json")
    for times in (1, 2):
        pgbq.reload()
        pgbq.wait(lambda: daemon.log.count('"memory" cannot change') == times, "the refusal")
    db.sql("insert into t values (2)")
    pgbq.sync()
    assert '"severity"' not in daemon.log


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_each_step(db, pgbq, cleanup, abstract):
    db.sql(TABLE)
    path = str(pgbq.directory / "notify")
    systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind("\0" + path if abstract else path)
    systemd.settimeout(30)

    def hear(start):
        assert any(systemd.recv(4096).decode().startswith(start) for _ in range(200)), start
    daemon = pgbq.spawn("run", "--status-interval", "300ms", env={
        "NOTIFY_SOCKET": "@" + path if abstract else path, "WATCHDOG_USEC": "600000"})
    for message in ("READY=1", "WATCHDOG=1", "STATUS=streaming, lag "):
        hear(message)
    pgbq.reload()
    hear("RELOADING=1")
    hear("READY=1")
    daemon.signal(signal.SIGTERM)
    hear("STOPPING=1")
    daemon.wait()


def in_shell(pgbq, cleanup, line):
    process = cleanup.enter_context(subprocess.Popen(
        ["sh", "-c", f'exec "$0" --config "$1" {line}', pgbq.binary, pgbq.config_file],
        env=pgbq.environment({}), text=True, stderr=subprocess.PIPE))
    cleanup.callback(process.kill)
    return process


def test_nothing_takes_the_place_of_a_closed_standard_stream(db, pgbq, cleanup):
    db.sql(TABLE)
    daemon = in_shell(pgbq, cleanup, "run <&- >&- 2>&-")
    pgbq.wait_equal()
    assert {os.readlink(f"/proc/{daemon.pid}/fd/{fd}") for fd in range(3)} == {os.devnull}


def test_output_that_cannot_be_written_is_a_failure(pgbq, cleanup):
    process = in_shell(pgbq, cleanup, "--help >/dev/full")
    assert process.wait(30) == 1 and "could not write" in process.stderr.read()


def test_a_repair_makes_its_sockets_folder_and_ends_at_a_signal(db, pgbq, bq):
    db.sql(TABLE)
    pgbq.once()
    with bq.fault("append", generations("public_t"), times="forever", action="lose_rows",
                  column="id", value=2):
        db.sql("insert into t values (2)")
        pgbq.once()
    with bq.stall(generations("public_t")) as stall:
        repair = pgbq.spawn("verify", "--repair",
                            env={"RUNTIME_DIRECTORY": str(pgbq.directory / "new")})
        pgbq.wait_fired(stall)
        repair.signal(signal.SIGTERM)
        pgbq.wait_log(repair, "stopping on SIGTERM")
    repair.wait(expect=1)
    assert repair.stdout.count("Tables:") == 1
