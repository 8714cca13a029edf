"""Fixtures; README.md describes them."""

import contextlib
import uuid

import pytest

from harness.certificates import certify
from harness.host import LOOPBACK, unwind_on_sigterm
from harness.pipeline import Pipeline
from harness.postgres import Cluster
from harness.proxy import Proxy
from harness.sandbox import Project, Sandbox


def unique_name():
    return "t" + uuid.uuid4().hex[:10]


def pytest_configure():
    unwind_on_sigterm()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when == "call":
        for pipeline in getattr(item, "pipelines", []):
            report.sections.append(("pgbq", pipeline.transcript()))
            with contextlib.suppress(OSError, AssertionError):
                refusals = pipeline.project.counters()["refusals"]
                lines = [f"{r['method']} {r['resource']}: {r['message']}" for r in refusals]
                report.sections.append(("sandbox refusals", "\n".join(
                    list(dict.fromkeys(line[:400] for line in lines))[-10:])))


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def shared_cluster():
    cluster = Cluster()
    try:
        yield cluster.create()
    finally:
        cluster.destroy()


@pytest.fixture(scope="session")
def sandbox():
    sandbox = Sandbox()
    yield sandbox
    sandbox.stop()


@pytest.fixture
def new_cluster(cleanup):
    """Makes a Cluster that is yet to be created, or to follow another."""
    def make(settings=None, bindir=None):
        cluster = Cluster(settings, bindir)
        cleanup.callback(cluster.destroy)
        return cluster
    return make


@pytest.fixture
def new_sandbox(cleanup):
    def make(*flags):
        sandbox = Sandbox(*flags)
        cleanup.callback(sandbox.stop)
        return sandbox
    return make


@pytest.fixture
def new_proxy(cleanup):
    return lambda *arguments: cleanup.enter_context(contextlib.closing(Proxy(*arguments)))


@pytest.fixture
def cluster(request, shared_cluster, new_cluster):
    needed = request.node.get_closest_marker("postgres")
    if needed and shared_cluster.version < needed.args[0]:
        pytest.skip(f"needs PostgreSQL {needed.args[0]}")
    private = request.node.get_closest_marker("cluster")
    return new_cluster(private.kwargs).create() if private else shared_cluster


@pytest.fixture
def db(request, cluster, shared_cluster, cleanup):
    encoding = request.node.get_closest_marker("encoding")
    database = cluster.create_database(unique_name(), *(encoding.args if encoding else ()))
    cleanup.callback(database.drop if cluster is shared_cluster else database.close)
    return database


@pytest.fixture
def bq(sandbox, cleanup):
    project = Project(sandbox, "project-" + unique_name())
    cleanup.callback(project.destroy)
    return project


@pytest.fixture(params=["merge", "append"])
def mode(request):
    return request.param


@pytest.fixture
def new_pipeline(request, cleanup):
    request.node.pipelines = []

    def make(database, project, name=None):
        pipeline = Pipeline(database, project, name or unique_name())
        cleanup.callback(pipeline.close)
        request.node.pipelines.append(pipeline)
        if "mode" in request.fixturenames:
            pipeline.configure(mode=request.getfixturevalue("mode"))
        return pipeline
    return make


@pytest.fixture
def pgbq(db, bq, new_pipeline):
    pipeline = new_pipeline(db, bq)
    yield pipeline
    pipeline.check_alive()


@pytest.fixture
def authority(tmp_path):
    return certify(tmp_path, "ca", "ca")


@pytest.fixture
def secure(db, new_sandbox, new_pipeline, tmp_path, authority):
    """A pipeline of one table, to a sandbox that demands TLS and tokens."""
    db.sql("create table t(id int primary key, v text); insert into t values (1, 'a')")
    certificate = certify(tmp_path, "server", issuer=authority, hosts=["localhost", LOOPBACK])
    sandbox = new_sandbox("--require-token", *certificate.sandbox_flags)
    pipeline = new_pipeline(db, Project(sandbox, "secure-project"))
    pipeline.configure(ca_file=str(authority.path))
    return pipeline


@pytest.fixture(params=["running", "stopped"])
def begin(request, pgbq):
    """Makes the first copy. pgbq then runs on, or is stopped until the next sync()."""
    def copy(*tables, **options):
        if request.param == "running":
            pgbq.start()
        pgbq.sync(*tables, **options)
    return copy
