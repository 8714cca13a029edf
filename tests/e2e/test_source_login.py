"""Logging in to PostgreSQL: passwords, password_command, the TLS modes and client certificates."""

import pytest

from harness.certificates import certify
from harness.postgres import OWNER, SUPERUSER

pytestmark = pytest.mark.cluster()

TABLE = "create table t(id int primary key); insert into t values (1)"
PASSWORD = "correct horse 'battery' $taple"


def demand(cluster, rule, **settings):
    """The harness itself goes on logging in as the superuser, and over its open connections."""
    cluster.write_file("pg_hba.conf", f"host all {SUPERUSER} all trust\n{rule}\n"
                                      f"host all {OWNER} all trust\n")
    cluster.reload(**settings)


@pytest.fixture
def role(db):
    db.sql(TABLE)
    name = db.create_role("login")
    db.admin(f"grant {OWNER} to {name}; alter role {name} password %s", PASSWORD)
    return name


@pytest.fixture
def authority(authority, cluster, tmp_path):
    """Gives the server a certificate for localhost, but not for its address."""
    cluster.write_file("root.crt", authority.path.read_text())
    cluster.serve_tls(certify(tmp_path, "server", "localhost", authority), ssl_ca_file="root.crt")
    return authority


def test_a_password_comes_from_the_environment_and_is_never_logged(db, cluster, pgbq, mode, role):
    demand(cluster, f"host all {role} all scram-sha-256")
    pgbq.configure(source=db.conninfo(role) + " password=incorrect-horse")
    output = pgbq.fails("run", "--once")
    assert "password authentication failed" in output and "incorrect-horse" not in output
    pgbq.configure(source=db.conninfo(role), log_level="debug")
    assert "horse" not in pgbq.once(env={"PGPASSWORD": PASSWORD}).output
    pgbq.assert_equal()


def test_password_command_runs_at_each_connect(db, cluster, pgbq, role):
    demand(cluster, f"host all {role} all scram-sha-256")
    secret = pgbq.directory / "secret"
    secret.write_text(PASSWORD + "\n")
    pgbq.configure(source=db.conninfo(role), password_command=f"cat {secret}")
    daemon = pgbq.start()
    pgbq.sync()
    secret.write_text("rotated-horse\r\n")
    db.admin(f"alter role {role} password 'rotated-horse'")
    db.admin("select pg_terminate_backend(pid) from pg_stat_activity where usename = %s", role)
    db.sql("insert into t values (2)")
    pgbq.sync()
    assert "horse" not in daemon.output


@pytest.mark.parametrize("command, complaint", [
    ("echo horse; exit 3", "password_command failed with status 3"),
    ("true", "password_command printed no password"),
])
def test_a_password_command_that_fails_is_named(db, pgbq, command, complaint):
    pgbq.configure(password_command=command)
    output = pgbq.fails("run", "--once")
    assert complaint in output and "horse" not in output


@pytest.mark.parametrize("sslmode", ["prefer", "require", "verify-ca", "verify-full"])
def test_every_connection_uses_tls(db, cluster, pgbq, role, authority, sslmode):
    demand(cluster, f"hostssl all {role} all trust\nhost all {role} all reject")
    pgbq.configure(mode="append", source=f"{db.conninfo(role)} host=localhost hostaddr=127.0.0.1"
                                         f" sslmode={sslmode} sslrootcert={authority[0]}")
    pgbq.start()
    db.sql("insert into t select generate_series(2, 2000)")
    pgbq.sync()


def test_a_server_that_fails_verification_is_refused(db, pgbq, bq, authority, tmp_path):
    stranger = certify(tmp_path, "stranger", "stranger")
    for options, complaint in ((f"sslmode=verify-full sslrootcert={authority[0]}", "not match"),
                               (f"sslmode=verify-ca sslrootcert={stranger[0]}", "verify failed")):
        pgbq.configure(source=f"{db.conninfo()} {options}")
        assert complaint in pgbq.fails("run", "--once")
    assert bq.datasets() == []


def test_a_client_certificate_logs_in(db, cluster, pgbq, role, authority, tmp_path):
    demand(cluster, f"hostssl all {role} all cert\nhost all {role} all reject")
    pgbq.configure(source=f"{db.conninfo(role)} sslmode=require")
    assert "client certificate" in pgbq.fails("run", "--once")
    certificate, key = certify(tmp_path, "client", role, authority)
    pgbq.configure(source=f"{db.conninfo(role)} sslmode=require sslcert={certificate} sslkey={key}")
    pgbq.sync()
