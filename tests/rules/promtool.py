import subprocess

import yaml

from tests.support.tools import ROOT, tool

SHIPPED = sorted((ROOT / "alerts").glob("*.rules.yml"))


def inputs(values, instance="node1", job="gpuwhy"):
    return [
        {
            "series": ("" if name.startswith("up{") else "gpuwhy_")
            + name.replace("{", f'{{job="{job}",instance="{instance}",', 1),
            "values": value if isinstance(value, str) else f"{value}+0x120",
        }
        for name, value in values.items()
        if value is not None
    ]


def run_promtool(folder, rule_paths, tests):
    result = try_promtool(folder, rule_paths, tests)
    assert result.returncode == 0, result.stdout + result.stderr


def try_promtool(folder, rule_paths, tests):
    paths = sorted(rule_paths, key=lambda path: [each not in path.name for each in ("findings", "ranks", "incidents")])
    document = {
        "rule_files": list(map(str, paths)),
        # Other groups read what those three record, and promtool would take them in any order.
        "group_eval_order": [path.name.removesuffix(".rules.yml") for path in paths],
        "evaluation_interval": "1m",
        "tests": tests,
    }
    (folder / "test.yml").write_text(yaml.safe_dump(document))
    return subprocess.run([tool("promtool"), "test", "rules", folder / "test.yml"], capture_output=True, text=True)
