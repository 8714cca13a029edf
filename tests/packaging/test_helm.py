import re

import pytest
import yaml

from packaging_support import PACKAGING, needs, run, settings_error

from harness.host import REPO, clean_environment

pytestmark = needs("helm")
CHART = PACKAGING / "helm/pgbq"
VALUES = """
serviceAccount: {googleServiceAccount: pgbq@acme.iam.gserviceaccount.com}
podMonitor: {enabled: true}
defaults:
  hotSpare: true
  passwordSecret: {name: db}
  settings: {project: acme, dataset: shop, source: "postgresql://replicator@127.0.0.1/shop"}
pipelines:
  - name: shop
    filesSecret: keys
    env: [{name: PGSSLMODE, value: disable}]
    cloudSqlProxy: {instance: "acme:europe-west1:shop", image: "proxy:2", args: [--private-ip]}
    settings:
      tables: ["*.*", "!public.events"]
      memory: 134217728
      max_staleness: {Mon-Fri 08:00-18:00: 5m, otherwise: 6h}
      overrides: {public.users: {hash: [email], where: "a = '{{ b }}'\\nand c"}}
  - name: hot_events
    hotSpare: false
    settings: {tables: [public.events], dataset: "raw_{schema}", mode: append}
"""


def helm(tmp_path, *arguments, values=VALUES, expect=0):
    (tmp_path / "values.yaml").write_text(values)
    return run("helm", *arguments, CHART, "--values", tmp_path / "values.yaml", expect=expect,
               env={**clean_environment(), "HOME": str(tmp_path)})


def rendered(tmp_path, kind):
    documents = yaml.safe_load_all(helm(tmp_path, "template", "prod"))
    return {item["metadata"]["name"]: item for item in documents if item and item["kind"] == kind}


def test_the_chart_passes_lint(tmp_path):
    assert "0 chart(s) failed" in helm(tmp_path, "lint", "--strict")


def test_pgbq_accepts_each_rendered_file(tmp_path):
    files = {name: item["data"]["pgbq.yaml"]
             for name, item in rendered(tmp_path, "ConfigMap").items()}
    assert [settings_error(tmp_path, text) for text in files.values()] == [None, None]
    events = yaml.safe_load(files["pgbq-prod-hot-events"])
    assert (events["name"], events["project"], events["dataset"]) == (
        "hot_events", "acme", "raw_{schema}")
    assert "overrides" not in events


def test_the_example_in_the_manual_works(tmp_path):
    manual = (REPO / "docs/deploy.md").read_text()
    values = re.search(r"```yaml\n(image:.*?)```", manual, re.S)[1]
    documents = yaml.safe_load_all(helm(tmp_path, "template", "pgbq", values=values))
    assert {item["metadata"]["name"]: settings_error(tmp_path, item["data"]["pgbq.yaml"])
            for item in documents if item and item["kind"] == "ConfigMap"} == {
        "pgbq-shop": None, "pgbq-events": None}


def test_each_pipeline_gets_what_it_asked_for(tmp_path):
    deployments = rendered(tmp_path, "Deployment")
    shop, events = (deployments[f"pgbq-prod-{name}"]["spec"] for name in ("shop", "hot-events"))
    assert (shop["replicas"], events["replicas"]) == (2, 1)
    assert shop["selector"] != events["selector"]
    assert "initContainers" not in events["template"]["spec"]
    pod = shop["template"]["spec"]
    assert pod["initContainers"][0]["args"][-2:] == ["--private-ip", "acme:europe-west1:shop"]
    variables = {item["name"]: item for item in pod["containers"][0]["env"]}
    assert variables["PGPASSWORD"]["valueFrom"]["secretKeyRef"] == {"name": "db", "key": "password"}
    assert variables["PGSSLMODE"]["value"] == "disable"
    account = rendered(tmp_path, "ServiceAccount")[pod["serviceAccountName"]]
    assert account["metadata"]["annotations"]["iam.gke.io/gcp-service-account"].startswith("pgbq@")


@pytest.mark.parametrize("pipelines, message", [
    ("{name: a}, {name: a}", "two pipelines"),
    ("{settings: {}}", "needs a name"),
    ("{name: a, tables: [t]}", 'go under "settings"'),
    ("{name: a, settings: {source: 'postgresql://u:p@db/shop'}}", "use passwordSecret"),
    ("{name: a, cloudSqlProxy: {instance: 'a:b:c'}}", "needs an image"),
])
def test_mistakes_stop_the_install(tmp_path, pipelines, message):
    assert message in helm(tmp_path, "template", "prod", values=f"pipelines: [{pipelines}]",
                           expect=1)
