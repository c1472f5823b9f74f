"""What can be told from the JSON alone: Grafana's schemas, and the rules of its dashboard-linter."""

import itertools
import json
import re

import jsonschema
import promql_parser
import pytest

from gpuwhy.model.cause import COLOURS, Cause
from gpuwhy.report.peak import PARTS
from gpuwhy.settings.config import Config
from tests.support.boards import boards, filled, panels
from tests.support.tools import outside_data

BOARDS = boards(Config())
DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}


@pytest.fixture(params=BOARDS)
def board(request):
    return BOARDS[request.param]


def variables(board):
    return {variable["name"]: variable for variable in board["templating"]["list"]}


def nested(node):
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nested(child)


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


def test_it_fits_grafanas_schemas(board):
    validate(board, "dashboard", "Dashboard")
    for panel in panels(board):
        kind = panel["type"].replace("-", "")
        validate(panel["options"], kind, "Options")
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            validate(custom, kind, "FieldConfig")
        for target in panel["targets"]:
            validate(target, "prometheus", "Dataquery")


def test_ids_are_unique_and_panels_do_not_overlap(board):
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    cells = [
        cell
        for box in (panel["gridPos"] for panel in board["panels"])
        for cell in itertools.product(range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"]))
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23


def test_it_needs_no_editing_and_has_the_usual_variables(board):
    assert (board["editable"], board.get("id"), "__inputs" in board) == (False, None, False)
    assert [each["query"] for each in variables(board).values() if each["type"] == "datasource"] == ["prometheus"]
    for name in ("job", "instance"):
        wanted = {"multi": True, "allValue": ".+", "refresh": 2, "datasource": DATASOURCE}
        assert variables(board)[name].items() >= wanted.items()
    used = set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(board)))
    assert used == set(variables(board))


def test_panels_are_described_and_their_queries_follow_the_variables(board):
    for panel in panels(board):
        assert panel["title"]
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["fieldConfig"]["defaults"]["noValue"]
        assert all(each["datasource"] == DATASOURCE for each in (panel, *panel["targets"]))
        for query in (target["expr"] for target in panel["targets"]):
            promql_parser.parse(filled(query))
            # A record of a whole job has no node to follow.
            by_node = re.sub(r'\bworkload:[\w:]+\{job=~"\$job"(, workload="\$workload"|})', "", query)
            assert not re.search(r'gpuwhy_[\w:]++(?!\{job=~"\$job", instance=~"\$instance")', by_node)
            # Two exceptions: rare events are counted over an hour, and a rate would miss an Xid's first event.
            for name, over in re.findall(r"\b(?:i?rate|increase)\((\w+)\{.*?\}\[(.*?)\]", query):
                assert over == ("1h" if re.search("ecc_errors|oom_kills", name) else "$__rate_interval")
            bare = re.findall(r"(?<!rate\()(?<!increase\()\bgpuwhy_\w+_total\b", query)
            assert set(bare) <= {"gpuwhy_gpu_xid_errors_total"}


def test_links_lead_to_the_other_dashboards_with_their_variables_and_the_time(board):
    by_uid = {each["uid"]: each for each in BOARDS.values()}
    links = [node for node in nested(board) if "url" in node]
    for link in links:
        uid, query = re.fullmatch(r"/d/([\w-]+)\?(.*)", link["url"]).groups()
        passed = set(re.findall(r"var-(\w+)", query) + re.findall(r"(\w+):queryparam", query))
        assert {"datasource", "job"} <= passed <= set(variables(by_uid[uid]))
        assert link.get("keepTime") or "${__url_time_range}" in query
    assert len(board["links"]) == len(BOARDS) - 1


def test_a_cause_has_one_colour_and_a_colour_one_cause():
    mapped = {(node["text"], node["color"]) for node in nested(BOARDS) if node.get("text") in set(Cause) - {"none"}}
    drawn = {
        (node["matcher"]["options"].removeprefix("/(^| )").removesuffix("$/"), each["value"]["fixedColor"])
        for node in nested(BOARDS)
        if "matcher" in node
        for each in node["properties"]
        if each["id"] == "color"
    }
    assert mapped | drawn == {*COLOURS.items(), *PARTS.values()}
    assert len(set(COLOURS.values())) == len(Cause)
