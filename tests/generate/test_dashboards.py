import itertools
import json
import re

import jsonschema
import promql_parser
import pytest

from tests.nvml_double import A100, H100
from tests.support.host_tree import HostTree
from tests.support.processes import eventually
from tests.support.prometheus import Prometheus
from tests.support.tools import ROOT, outside_data

BOARD = json.loads((ROOT / "dashboards/gpuwhy-node.json").read_text())
PANELS = [panel for panel in BOARD["panels"] if panel["type"] != "row"]


def filled(query):
    return re.sub(r"\$(job|instance)", ".+", query).replace("$__rate_interval", "10s")


def validate(document, schema_name, definition):
    def loosen(node):
        """The published schemas write "any value" as "any object"."""
        if isinstance(node, list):
            return [loosen(item) for item in node]
        if not isinstance(node, dict):
            return node
        is_any = node.get("type") == "object" and node.get("additionalProperties") == {}
        return {} if is_any else {key: loosen(value) for key, value in node.items()}

    schema = json.loads(outside_data(f"schemas/{schema_name}.jsonschema.json").read_text())
    wanted = {"definitions": loosen(schema["definitions"]), "$ref": f"#/definitions/{definition}"}
    jsonschema.Draft7Validator(wanted).validate(document)


def test_it_fits_grafanas_schemas():
    validate(BOARD, "dashboard", "Dashboard")
    for panel in PANELS:
        validate(panel["options"], panel["type"], "Options")
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            validate(custom, panel["type"], "FieldConfig")
        for target in panel["targets"]:
            validate(target, "prometheus", "Dataquery")


def test_ids_are_unique_and_panels_do_not_overlap():
    assert len({panel["id"] for panel in BOARD["panels"]}) == len(BOARD["panels"])
    cells = [
        cell
        for box in (panel["gridPos"] for panel in BOARD["panels"])
        for cell in itertools.product(range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"]))
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_a_panel_is_described_and_follows_the_variables(panel):
    assert panel["description"]
    assert panel["fieldConfig"]["defaults"]["unit"]
    for each in (panel, *panel["targets"]):
        assert each["datasource"] == {"type": "prometheus", "uid": "${datasource}"}
    for target in panel["targets"]:
        promql_parser.parse(filled(target["expr"]))
        assert not re.search(r'gpuwhy_\w+\b(?!\{job=~"\$job", instance=~"\$instance")', target["expr"])


def test_every_query_answers_on_a_real_prometheus(make_gpus, serve, cleanup, tmp_path):
    tree = cleanup.enter_context(HostTree(tmp_path / "host"))
    (tmp_path / "gpuwhy.yml").write_text("gpus: {roles: {1: inference}}")
    gpus = make_gpus(H100, A100 | {"utilization": 100, "sm_clock": 900})
    exporter = serve(*tree.flags, f"--config.file={tmp_path}/gpuwhy.yml", gpus=gpus)
    job = {"job_name": "gpuwhy", "scrape_interval": "1s", "static_configs": [{"targets": [exporter.address]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    prometheus = cleanup.enter_context(Prometheus(tmp_path / "prometheus.yml"))
    throttled = itertools.count(2 * 10**10, 10**8)

    def all_answer():
        gpus.set(0, field_74=next(throttled))
        queries = [(panel["title"], filled(target["expr"])) for panel in PANELS for target in panel["targets"]]
        assert [title for title, query in queries if not prometheus.query(query)] == []
        return True

    eventually(all_answer)
    (table,) = (panel for panel in PANELS if panel["type"] == "table")
    assert max(len(prometheus.query(filled(target["expr"]))) for target in table["targets"]) == 2
