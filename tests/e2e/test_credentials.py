"""Each kind of Google credential, against a sandbox that demands TLS and tokens."""

import http.server
import json
import threading

import pytest

from harness.host import LOOPBACK, free_port

SECRET_FIELDS = ("private_key", "client_secret", "refresh_token")


def use(pipeline, credentials):
    path = pipeline.directory / "key.json"
    path.write_text(json.dumps(credentials))
    pipeline.configure(credentials_file=str(path), log_level="debug")


def issued(pipeline):
    """Tokens by flow, less those of the test's own calls."""
    counts = pipeline.project.sandbox.call("GET", "/sandbox/counters")["tokens"]
    return {flow: count for flow, count in counts.items() if flow != "access_token"}


def assert_no_secret(process, credentials, *others):
    source = credentials.get("source_credentials", credentials)
    secrets = [line for field in SECRET_FIELDS for line in source.get(field, "").splitlines()
               if len(line) > 30]
    for secret in ("sandbox-token-", *secrets, *others):
        assert secret not in process.output


@pytest.mark.parametrize("kind, options, flows", [
    ("service_account", {}, ["service_account"]),
    ("authorized_user", {}, ["authorized_user"]),
    ("impersonated_service_account", {}, ["authorized_user", "impersonated_service_account"]),
    ("external_account", {}, ["external_account"]),
    ("external_account", {"impersonate": True},
     ["external_account", "impersonated_service_account"]),
])
def test_each_kind_of_file_gets_one_token(secure, tmp_path, kind, options, flows):
    subject = tmp_path / "subject"
    if kind == "external_account":
        options = {**options, "file": str(subject)}
    credentials = secure.project.sandbox.credentials(kind, **options)
    use(secure, credentials)
    run = secure.once()
    assert issued(secure) == dict.fromkeys(flows, 1)
    secure.assert_equal()
    assert_no_secret(run, credentials, *([subject.read_text()] if subject.exists() else []))


def test_an_identity_token_can_come_from_a_url_as_json(secure, tmp_path, cleanup):
    subject = tmp_path / "subject"
    credentials = secure.project.sandbox.credentials("external_account", file=str(subject))

    class Identity(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Metadata"] == "True" else 400)
            self.end_headers()
            self.wfile.write(json.dumps({"id": subject.read_text()}).encode())

    server = cleanup.enter_context(http.server.HTTPServer((LOOPBACK, 0), Identity))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    use(secure, {**credentials, "credential_source": {
        "url": f"http://{LOOPBACK}:{server.server_port}/", "headers": {"Metadata": "True"},
        "format": {"type": "json", "subject_token_field_name": "id"}}})
    secure.sync()
    assert issued(secure) == {"external_account": 1}


@pytest.mark.parametrize("text, complaint", [(None, "No such file"), ("\n", "holds no token")])
def test_an_identity_token_that_is_missing_is_explained(secure, tmp_path, text, complaint):
    subject = tmp_path / "subject"
    use(secure, secure.project.sandbox.credentials("external_account", file=str(subject)))
    if text is None:
        subject.unlink()
    else:
        subject.write_text(text)
    log = secure.once(expect=1).log
    assert complaint in log and str(subject) in log and "credential_source" in log


def test_the_chain_is_variable_then_gcloud_then_metadata(secure, tmp_path):
    sandbox = secure.project.sandbox
    secure.sync()
    assert issued(secure) == {"metadata": 1}

    gcloud = secure.directory / ".config" / "gcloud"
    gcloud.mkdir(parents=True)
    (gcloud / "application_default_credentials.json").write_text(
        json.dumps(sandbox.credentials("authorized_user")))
    secure.once()
    assert issued(secure) == {"metadata": 1, "authorized_user": 1}

    key = tmp_path / "key.json"
    key.write_text(json.dumps(sandbox.credentials("service_account")))
    secure.once(env={"GOOGLE_APPLICATION_CREDENTIALS": str(key)})
    assert issued(secure) == {"metadata": 1, "authorized_user": 1, "service_account": 1}


def test_having_no_credentials_is_explained(secure):
    run = secure.once(expect=1, env={"GCE_METADATA_HOST": f"{LOOPBACK}:{free_port()}"})
    assert "cannot find Google credentials" in run.log
    assert "gcloud auth application-default login" in run.log


def test_a_revoked_login_is_explained(secure):
    credentials = {**secure.project.sandbox.credentials("authorized_user"),
                   "refresh_token": "revoked-" * 5}
    use(secure, credentials)
    run = secure.once(expect=1)
    assert "invalid_grant" in run.log and "gcloud auth application-default login" in run.log
    assert_no_secret(run, credentials)


def test_a_secret_that_the_server_echoes_is_not_logged(secure):
    sandbox = secure.project.sandbox
    credentials = sandbox.credentials("authorized_user")
    use(secure, credentials)
    sandbox.call("POST", "/sandbox/faults", {
        "on": "token", "times": "forever", "status": 400, "body": json.dumps({
            "error": "invalid_grant", "error_description": "Bad " + credentials["refresh_token"]})})
    assert_no_secret(secure.complains("invalid_grant"), credentials)


def test_a_refused_token_is_replaced(db, secure):
    secure.start()
    secure.sync()
    sandbox = secure.project.sandbox
    for what in ("tokens", "connections"):
        sandbox.call("POST", "/sandbox/expire", {"what": what})
    db.sql("insert into t values (2, 'b'); create table later(id int primary key)")
    secure.sync()
    assert issued(secure) == {"metadata": 2}


def test_a_token_is_renewed_before_it_expires(db, secure):
    sandbox = secure.project.sandbox
    sandbox.call("POST", "/sandbox/settings", {"token_lifetime": 6})
    secure.start()

    def renewed_twice():
        secure.project.expire("connections")
        db.sql("update t set v = v || 'x'")
        return issued(secure)["metadata"] >= 3

    secure.wait(renewed_twice, "two renewals")
    secure.sync()
    refusals = sandbox.call("GET", "/sandbox/counters")["refusals"]
    assert not [refusal for refusal in refusals if "authentication" in refusal["message"]]


def test_the_quota_project_is_sent(secure):
    sandbox = secure.project.sandbox
    use(secure, {**sandbox.credentials("authorized_user"), "quota_project_id": "from-file"})
    secure.once()
    secure.once(env={"GOOGLE_CLOUD_QUOTA_PROJECT": "from-variable"})
    secure.once("--quota-project", "from-flag")
    assert set(sandbox.call("GET", "/sandbox/counters")["quota_projects"]) == {
        "from-file", "from-variable", "from-flag"}


def test_nothing_secret_goes_over_http(secure):
    sandbox = secure.project.sandbox
    plain = f"http://{LOOPBACK}:{sandbox.plain_port}"
    credentials = sandbox.credentials("service_account")
    use(secure, {**credentials, "token_uri": plain + "/token"})
    assert "clear text" in secure.once(expect=78).log

    use(secure, credentials)
    secure.configure(rest_endpoint=plain)
    assert "http://" in secure.once(expect=78).log

    secure.configure(grpc_endpoint=plain)
    secure.complains("did not accept the access token")
    assert issued(secure) == {}
