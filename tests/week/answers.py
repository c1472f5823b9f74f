"""Asks the five questions of a made-up cluster, by command and by panel, and holds the answers against its truth."""

import json
import subprocess
import time
from datetime import datetime

from gpuwhy.settings.config import Config
from tests.support.boards import boards, filled, panels
from tests.support.processes import GPUWHY
from tests.week.cluster import Cluster
from tests.week.rules import with_recorded_series

# The samples go on past the end, so that there are still some at the moment of asking.
_MINUTES_AHEAD = 20
_PANELS = {each["title"]: each for each in panels(boards(Config())["fleet"])}


class Week:
    def __init__(self, stack, folder, seed, minutes):
        self.ended = int(time.time()) // 60 * 60
        self.began, self.slowest = self.ended - 60 * minutes, 0
        cluster = Cluster(seed, self.began, minutes, minutes + _MINUTES_AHEAD)
        self.truth = cluster.truth
        self.server = stack.enter_context(with_recorded_series(folder, cluster.lines(), self.began, self.ended))

    def text(self, *flags):
        since, until = (datetime.fromtimestamp(each).isoformat() for each in (self.began, self.ended))
        span = [] if "--idle" in flags else [f"--since={since}", f"--until={until}"]
        started = time.perf_counter()
        text = subprocess.check_output(
            [*GPUWHY, "jobs", f"--prometheus={self.server.address}", *span, *flags], text=True
        )
        self.slowest = max(self.slowest, time.perf_counter() - started)
        return text

    def command(self, *flags):
        return json.loads(self.text("--json", *flags))

    def panel(self, title, label, column=0, scale=3600):
        query = _PANELS[title]["targets"][column]["expr"].replace("$__range", f"{self.ended - self.began}s")
        result = self.server.api("query", query=filled(query), time=self.ended)["result"]
        return {each["metric"].get(label): scale * float(each["value"][1]) for each in result}

    def rankings(self):
        """Gives the truth, the command's figures and the panel's, by question."""
        found, truth, site = {}, self.truth, ("node", "shared")
        for by, title in (("user", "Worst users"), ("group", "Worst accounts and namespaces")):
            rows = self.command(f"--by={by}")[f"{by}s"]
            for words, parties, column in (("own", ("owner",), 0), ("site's", site, 2)):
                ours = {each["name"]: sum(each["charged_to"].get(it, 0) for it in parties) for each in rows}
                found[f"{words} loss by {by}"] = truth.by(by, *parties), ours, self.panel(title, by, column)
        nodes, fixes = self.command("--by=node")["nodes"], self.command("--by=fix")["fixes"]
        found["nodes"] = truth.by("node", "node"), _lost(nodes), self.panel("Nodes at fault", "instance")
        by_fix = self.panel("Fixes that would recover most", "finding")
        found["fixes"] = truth.by("finding", "owner", *site), _lost(fixes), by_fix
        return found

    def idle(self):
        """The jobs that have come or gone since the week's end are left out."""
        listed = self.command("--idle")["idle"]
        return {(it["node"], it["gpu"], it["user"]): it["since"] for it in listed if it["since"] < self.ended}

    def slower(self):
        """Gives by how much each job is slower, from the command and from the panel."""
        listed = {each["id"]: each["earlier"] for each in self.command("--slower", "--limit=1000")["slower"]}
        in_the_panel = self.panel("Jobs that got slower", "workload", scale=1)
        ours = {name: 1 - each["pace"] / each["usual_pace"] for name, each in listed.items()}
        return ours, {name.removeprefix("slurm:"): each for name, each in in_the_panel.items()}


def _lost(rows):
    return {each["name"]: sum(each["lost_seconds"].values()) for each in rows}


def errors(reference, found):
    """Gives each row's error as a share of the reference. A row that it lacks is measured against its smallest."""
    least = min(filter(None, reference.values()))
    return {it: (found.get(it, 0) - reference.get(it, 0)) / (reference.get(it) or least) for it in {*reference, *found}}
