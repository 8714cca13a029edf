import json
import re
from pathlib import Path

import pytest
import yaml

from packaging_support import PACKAGING, needs, run, settings_error

from harness.host import REPO, clean_environment

COMPOSE = PACKAGING / "container/compose.yaml"
GIVEN = {"POSTGRES_PASSWORD": "p@ss: 'word'", "PGBQ_PROJECT": "acme",
         "GOOGLE_KEY_FILE": "/keys/google.json"}


def compose_config(tmp_path, variables, expect=0):
    """With an engine's address at which there is none."""
    return run("docker-compose", "--file", COMPOSE, "config", "--format", "json", expect=expect,
               env={**clean_environment(), **variables, "HOME": str(tmp_path),
                    "DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})


def test_pgbq_accepts_the_settings_in_the_compose_file(tmp_path):
    service = yaml.safe_load(COMPOSE.read_text())["services"]["pgbq"]
    variables = {name: re.sub(r"\$\{.*\}", "given", value)
                 for name, value in service["environment"].items()}
    assert settings_error(tmp_path, variables=variables) is None


@needs("docker-compose")
def test_compose_accepts_the_file(tmp_path):
    config = json.loads(compose_config(tmp_path, GIVEN))
    db, pgbq = config["services"]["db"], config["services"]["pgbq"]
    assert (pgbq["environment"]["PGPASSWORD"] == db["environment"]["POSTGRES_PASSWORD"]
            == GIVEN["POSTGRES_PASSWORD"])
    assert config["secrets"]["google"]["file"] == GIVEN["GOOGLE_KEY_FILE"]
    context = Path(pgbq["build"]["context"])
    assert context == REPO and (context / pgbq["build"]["dockerfile"]).is_file()


@needs("docker-compose")
@pytest.mark.parametrize("missing", GIVEN)
def test_compose_names_a_variable_that_is_missing(tmp_path, missing):
    others = {name: value for name, value in GIVEN.items() if name != missing}
    assert f"required variable {missing}" in compose_config(tmp_path, others, expect=1)
