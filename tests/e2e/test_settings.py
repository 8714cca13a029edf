"""Settings as a user meets them. tests/unit has the many small cases."""

import json
import os
import signal
from pathlib import Path

import pytest


def append_to_file(pgbq, text):
    """Returns the number of the first new line."""
    before = pgbq.config_file.read_text()
    pgbq.config_file.write_text(before + text)
    return before.count("\n") + 1


def test_help_needs_no_settings(pgbq):
    assert "--max-staleness DURATION" in pgbq.command("--help", config=False).stdout
    assert "--repair" in pgbq.command("verify", "--help", config=False).stdout


def test_a_wrong_flag_exits_2_and_names_the_right_one(pgbq):
    log = pgbq.once("--max-stalness", "5m", expect=2).log
    assert "unknown flag --max-stalness" in log and "Did you mean --max-staleness?" in log


def test_a_wrong_key_exits_78_and_names_its_line(db, pgbq):
    line = append_to_file(pgbq, "max_stalness: 5m\n")
    log = pgbq.once(expect=78).log
    assert f'pgbq.yaml:{line}: unknown setting "max_stalness"' in log
    assert 'Did you mean "max_staleness"?' in log
    assert db.slot(pgbq.name) is None


def test_a_wrong_connection_string_is_not_repeated(pgbq):
    pgbq.configure(source="postgresql://user:hunter%two@127.0.0.1/shop")
    process = pgbq.once(expect=78)
    assert "source: the connection string" in process.log
    assert "hunter" not in process.output


def test_a_flag_beats_a_variable_beats_the_file(db, pgbq, bq):
    db.sql("create table a(id int primary key); create table b(id int primary key);"
           "insert into a values (1); insert into b values (2)")
    pgbq.configure(tables=["a"], table_name="file_{table}")
    pgbq.once("--table-name", "flag_{table}",
              env={"PGBQ_TABLES": "b", "PGBQ_TABLE_NAME": "variable_{table}"})
    assert bq.select("flag_b", "id") == [(2,)]
    assert [entry["table"] for entry in pgbq.status()["tables"]] == ["b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_saved_on_windows_replicates(db, pgbq, encoding):
    db.sql('create table "v1.2, é"(id int primary key); insert into "v1.2, é" values (1)')
    settings = {**pgbq.settings, "tables": ['public."v1.2, é"'], "max_staleness": False}
    text = json.dumps(settings, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    pgbq.config_file.write_bytes(text.encode(encoding))
    pgbq.sync()


def test_json_logs_are_json_from_first_line_to_last(db, pgbq):
    db.sql("create table t(id int primary key)")
    events = [json.loads(line) for line in pgbq.once("--log-format", "json").log.splitlines()]
    assert events
    assert all({"time", "severity", "message"} <= set(event) for event in events)


def test_a_bad_file_leaves_the_running_settings_alone(db, pgbq):
    db.sql("create table t(id int primary key)")
    daemon = pgbq.start()
    line = append_to_file(pgbq, "mode: apend\n")
    daemon.signal(signal.SIGHUP)
    pgbq.wait_log(daemon, f'pgbq.yaml:{line}: mode: "apend"')
    db.sql("insert into t values (1)")
    pgbq.sync()


def test_the_version_needs_no_settings(pgbq):
    assert pgbq.command("--version", config=False).stdout.startswith("pgbq 0.")


def test_a_password_in_a_flag_leaves_the_list_of_processes(db, pgbq):
    db.sql("create table t(id int primary key)")
    daemon = pgbq.start("--source", f"{db.conninfo()} password=hunter2")
    arguments = Path(f"/proc/{daemon.pid}/cmdline").read_text()
    assert "hunter2" not in arguments and str(pgbq.config_file) in arguments
    pgbq.reload()
    pgbq.wait_log(daemon, "reloaded the settings")


def test_settings_from_a_pipe_are_kept_at_a_reload(db, pgbq):
    db.sql("create table t(id int primary key)")
    pipe = pgbq.directory / "pipe"
    os.mkfifo(pipe)
    daemon = pgbq.spawn("run", "--config", str(pipe), config=False)
    pipe.write_text(pgbq.config_file.read_text())
    pgbq.wait_log(daemon, "streaming from")
    pgbq.reload()
    pgbq.wait_log(daemon, "it is not a plain file")
    db.sql("insert into t values (1)")
    pgbq.sync()


def test_an_exclusion_keeps_out_the_table_that_sql_would_mean(db, pgbq, bq):
    db.sql("create table t(id int primary key); create table Secrets(id int primary key)")
    pgbq.configure(tables=["public.*", "!public.Secrets"])
    pgbq.once()
    assert [entry["table"] for entry in pgbq.status()["tables"]] == ["t"]
