import contextlib
import itertools
import os

import pytest
from sandbox_client import Project, started

numbers = itertools.count()


@pytest.fixture(scope="session")
def local_bigquery():
    with started() as sandbox:
        yield sandbox


@pytest.fixture
def bq(local_bigquery):
    with contextlib.closing(Project(local_bigquery, f"p-{next(numbers)}")) as project:
        yield project


@pytest.fixture
def google_env(local_bigquery, tmp_path):
    """An environment in which a Google client finds no credentials, and only loopback."""
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path),
            "GCE_METADATA_HOST": f"127.0.0.1:{local_bigquery.ports['rest']}"}
