"""Runs one scenario: a real job on the four nodes, with real exporters, Prometheus and Alertmanager beside it."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from gpuwhy.generate.alertmanager.files import alertmanager_files
from gpuwhy.generate.alerts.files import rule_files
from gpuwhy.settings.config import Config
from tests.nodes.cluster import KINDS, PORTS, Cluster, address, on_node
from tests.nodes.scenario import FAULTY_SECONDS, HEALTHY_SECONDS, NODES
from tests.planted.trial import SMALL_AND_OFFLINE, Group
from tests.support import confined
from tests.support.alertmanager import Alertmanager, webhooks
from tests.support.processes import GPUWHY, Process, eventually
from tests.support.prometheus import Prometheus

# The shipped times, shortened so that an incident fits a run.
ALERTS = {"interval": "2s", "cause_hold": "16s", "fault_hold": "2s", "outage_hold": "10s", "symptom_hold": "30s"}
THRESHOLDS, WINDOW = {"hang_after": "10s"}, "--window=10s"
# The nodes share these with the machine and each other, so what they show is no node's own.
SHARED_SOURCES = ("filesystem", "kmsg", "nvme", "cpufreq", "slurm")
PACE_SECONDS = 8


def settings(folder, scenario):
    mapping = folder / "jobs"
    mapping.mkdir()
    for gpu in range(scenario.gpus) if scenario.slurm_job else ():
        (mapping / str(gpu)).write_text(scenario.slurm_job)
    config = {"thresholds": THRESHOLDS, "privacy": {"jobs": "public"}}
    config |= {"attribution": {"job_mapping_dir": str(mapping)}} if scenario.slurm_job else {}
    (folder / "gpuwhy.yml").write_text(json.dumps(config))
    return (f"--config.file={folder}/gpuwhy.yml", WINDOW, *(f"--no-collector.{each}" for each in SHARED_SOURCES))


def start_exporters(stack, folder, cluster, flags, scenario, library):
    user = () if scenario.is_privileged else confined.as_user(confined.NOBODY, visible=[folder.parent, folder, library])
    for (kind, node), driver in cluster.drivers.items():
        listen = (
            f"--web.listen-address={address(node)}:{PORTS[kind]}",
            f"--client.socket=@gpuwhy{kind * (kind != 'H100')}",
        )
        stacks = ["--collector.stacks"] * scenario.is_privileged
        command = (*on_node(node), *user, *GPUWHY, "serve", *listen, *flags, *stacks)
        stack.enter_context(Process(command, folder / f"exporter-{kind}-{node}.log", driver.environment))


def start_monitoring(stack, folder):
    """Each kind of GPU has a Prometheus of its own, and all alerts go to one Alertmanager."""
    routes = yaml.safe_load(alertmanager_files(Config(alerts=ALERTS))["alertmanager.yml"])
    routes["route"]["group_by"].append("job")
    alertmanager = stack.enter_context(Alertmanager(folder, lambda url: routes | {"receivers": webhooks(url)}))
    servers = {}
    for kind, port in PORTS.items():
        (own := folder / kind).mkdir()
        for name, text in rule_files(Config(alerts=ALERTS | {"job": kind}, thresholds=THRESHOLDS)).items():
            (own / name).write_text(text)
        targets = [{"targets": [f"{address(n)}:{port}"], "labels": {"instance": f"n{n}"}} for n in range(NODES)]
        config = {
            "rule_files": ["*.rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
            "scrape_configs": [{"job_name": kind, "scrape_interval": "2s", "static_configs": targets}],
        }
        (own / "prometheus.yml").write_text(json.dumps(config))
        servers[kind] = stack.enter_context(Prometheus(own / "prometheus.yml", resend_delay="4s"))
    return alertmanager, servers


def launch(stack, folder, cluster, flags, scenario, script, python, environment):
    """`gpuwhy run` starts the job on each node. The job comes first for the CPUs, as it would on nodes of its own."""
    launchers = []
    for node in range(NODES):
        torchrun = [python, "-m", "torch.distributed.run", f"--nnodes={NODES}", f"--nproc-per-node={scenario.gpus}"]
        if scenario.launcher == "rendezvous":
            words = [*torchrun, "--rdzv-backend=c10d", "--rdzv-endpoint=n0:29400", script]
        elif scenario.launcher == "tasks":
            task = f"SLURM_PROCID=$(({node * scenario.gpus} + n)) MADE_UP_GPU=$n {python} {script}"
            words = ["sh", "-c", f"for n in $(seq 0 {scenario.gpus - 1}); do {task} & done; wait"]
        else:
            words = [*torchrun, f"--node-rank={node}", "--master-addr=n0", script]
        files = {
            f"MADE_UP_{name}_FILE": str(cluster.file(each, node, "LOCAL_RANK"))
            for name, each in (("BUSY", "busy"), ("WAIT", "waits"))
        }
        own = {"MADE_UP_KERNEL_MS": scenario.kernel_ms, "MADE_UP_WAIT": "sleep", "GLOO_SOCKET_IFNAME": "link0"}
        own |= {"ONSET": folder / "onset", "TMPDIR": folder, **files, **scenario.variables}
        job = ("nice", "-n", "-10", "env", *(f"{name}={value}" for name, value in (SMALL_AND_OFFLINE | own).items()))
        command = (*on_node(node), *GPUWHY, "run", f"--report={folder}/parts/", *flags, "--", *job, *words)
        driver = cluster.drivers["H100", node].environment | environment
        launchers.append(
            stack.enter_context(Group(command, folder / f"job-{node}.log", driver, cwd=script.parent, process_group=0))
        )
    return launchers


def play(cluster, folder, scenario, launchers):
    """Gives the culprit's node, GPU and pid, and the GPU-seconds that the job lost against its healthy pace."""
    time.sleep(HEALTHY_SECONDS - PACE_SECONDS)
    assert not (logs := [each.log[-3000:] for each in launchers if each.has_ended]), logs[0]
    culprit, before = None if scenario.rank is None else cluster.place_of(scenario.rank), cluster.work_seconds()
    began = time.monotonic()
    time.sleep(PACE_SECONDS)
    at_the_onset, onset = cluster.work_seconds(), time.monotonic()
    (folder / "onset").touch()
    for name, arguments in scenario.faults.items():
        getattr(cluster, name)(*arguments)
    time.sleep(onset + FAULTY_SECONDS - time.monotonic())
    assert cluster.dead or not (logs := [each.log[-3000:] for each in launchers if each.has_ended]), logs[0]
    done, seconds = cluster.work_seconds(), time.monotonic() - onset
    cluster.end_the_ranks()
    pace = {place: (at_the_onset[place] - before[place]) / (onset - began) for place in done}
    return culprit, sum(seconds - (done[place] - at_the_onset[place]) / pace[place] for place in done)


def ask(*words):
    done = subprocess.run([*GPUWHY, *words], capture_output=True, text=True, env=os.environ | {"no_proxy": "*"})
    return done.stdout or done.stderr


def report(*where):
    """The one job that there should be, as JSON and as text."""
    ids = [each["id"] for each in json.loads(ask("jobs", "--json", *where))["jobs"]]
    answers = [ask("job", ids[0], *flags, *where) for flags in (["--json"], [])] if ids else ['{"jobs": [null]}', ""]
    return {"ids": ids, "account": json.loads(answers[0])["jobs"][0], "text": answers[1]}


def run_trial(scenario, source, folder, library, python, environment):
    """Gives the truth, and what each way of asking says."""
    (folder / "code").mkdir(parents=True)
    script = Path(shutil.copy(source, folder / "code/train.py"))
    with contextlib.ExitStack() as stack:
        cluster, flags = Cluster(stack, folder, library, scenario), settings(folder, scenario)
        start_exporters(stack, folder, cluster, flags, scenario, library)
        with contextlib.ExitStack() as job:
            launchers = launch(job, folder, cluster, flags, scenario, script, python, environment)
            eventually(lambda: any(each.has_ended for each in launchers) or cluster.list_the_ranks(), 180)
            alertmanager, servers = start_monitoring(stack, folder)
            culprit, lost = play(cluster, folder, scenario, launchers)
            time.sleep(4)
            for each in launchers:
                each.popen.terminate()
            # A launcher that has been cut off waits long for the others.
            with contextlib.suppress(AssertionError):
                eventually(lambda: all(each.has_ended for each in launchers), 3)
        ways = {kind: f"--prometheus=http://{servers[kind].address}" for kind in KINDS} | {
            "parts": f"--from={folder}/parts"
        }
        with ThreadPoolExecutor() as pool:
            said = dict(zip(ways, pool.map(report, ways.values()), strict=True))
        firing = [each for each in alertmanager.webhook.received() if each["status"] == "firing"]
        for kind in KINDS:
            said[kind]["notifications"] = [each for each in firing if each["commonLabels"].get("job") == kind]
            said[kind]["complaints"] = [line for line in servers[kind].log.splitlines() if " failed" in line]
    return {"culprit": culprit, "lost_seconds": lost, "said": said}
