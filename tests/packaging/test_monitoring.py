import json
from pathlib import Path

import yaml

from packaging_support import PACKAGING, needs, run

ALERTS = PACKAGING / "monitoring/alerts.yaml"
DASHBOARD = PACKAGING / "monitoring/dashboard.json"
ALERT_TESTS = Path(__file__).with_name("alerts_test.yaml")


def rules():
    return yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


@needs("promtool")
def test_each_alert_fires_when_it_should():
    assert [rule["alert"] for rule in rules() if rule["alert"] not in ALERT_TESTS.read_text()] == []
    run("promtool", "test", "rules", ALERT_TESTS)


@needs("promtool")
def test_the_dashboard_holds_valid_queries(tmp_path):
    recordings = [{"record": f"query{number}", "expr": query.replace("$__rate_interval", "5m")}
                  for number, query in enumerate(dashboard_queries())]
    file = tmp_path / "rules.yaml"
    file.write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": recordings}]}))
    assert f"{len(recordings)} rules found" in run("promtool", "check", "rules", file)
