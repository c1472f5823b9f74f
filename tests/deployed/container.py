"""Builds the image, and runs it under podman with the settings that Compose or the chart give it."""

import os
import re
import subprocess
from pathlib import Path

from tests.stack.test_compose import compose_config
from tests.support.chart import LEAST, of_kind, rendered
from tests.support.processes import Process, fetch
from tests.support.tools import ROOT, tool

IMAGE = "localhost/gpuwhy"
# podman would otherwise raise these limits, which not every machine allows. Its cgroup lies below the test's own.
ON_ANY_MACHINE = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096", "--cgroups=no-conmon", "--cgroup-parent=.")


def build_image(storage, debian):
    """It gives podman's command line for a storage of the test's own."""
    podman = [tool("podman"), f"--root={storage}/root", f"--runroot={storage}/run", f"--tmpdir={storage}/tmp"]
    podman += ["--cgroup-manager=cgroupfs", "--events-backend=none", f"--runtime={tool('runc')}"]
    base = re.search(r"^FROM (\S+)", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)[1]
    subprocess.run(["tar", "-C", debian, "-cf", storage / "base.tar", "."], check=True)
    subprocess.run([*podman, "import", "--quiet", storage / "base.tar", f"docker.io/library/{base}"], check=True)
    build = ("build", "--pull-never", "--isolation=chroot", "--network=host", f"--tag={IMAGE}")
    subprocess.run([*podman, *build, "--file=deploy/Dockerfile", "."], cwd=ROOT, check=True)
    return podman


def as_compose_runs_it(is_privileged, folder):
    """Each container's arguments for `podman run`, in the order in which they start."""
    service = compose_config("docker-compose.yml", *["docker-compose.privileged.yml"] * is_privileged)["exporter"]
    flags = [f"--network={service['network_mode']}", f"--pid={service['pid']}", f"--cgroupns={service['cgroup']}"]
    flags += [f"--read-only={service['read_only']}", *([f"--user={service['user']}"] if "user" in service else [])]
    for key in ("cap_drop", "cap_add", "device_cgroup_rules", "security_opt"):
        flags += [f"--{key.replace('_', '-').removesuffix('s')}={each}" for each in service.get(key, ())]
    flags = [
        re.sub(r"apparmor:|(no-new-privileges):true", lambda found: found[1] or "apparmor=", each) for each in flags
    ]
    flags += [f"--env={name}={value}" for name, value in service["environment"].items()]
    for mount in service["volumes"]:
        source = mount["source"] if mount["type"] == "bind" else f"{folder.name}-{mount['source']}"
        options = ("ro" if mount.get("read_only") else "rw", mount.get("bind", {}).get("propagation"))
        flags.append(f"--volume={source}:{mount['target']}:{','.join(filter(None, options))}")
    return [[*flags, IMAGE, *service["command"]]]


def as_the_chart_runs_it(is_privileged, folder):
    values = LEAST | {"historyFolder": str(folder / "history")}
    values |= {"privileges": "capabilities", "extraArgs": ["--collector.stacks"]} if is_privileged else {}
    documents = rendered(values)
    pod = of_kind(documents, "DaemonSet")[0]["spec"]["template"]["spec"]
    maps = {each["metadata"]["name"]: each["data"] for each in of_kind(documents, "ConfigMap")}
    sources = {}
    for volume in pod["volumes"]:
        sources[volume["name"]] = source = Path(volume["hostPath"]["path"]) if "hostPath" in volume else folder / "map"
        source.mkdir(exist_ok=True)
        for name, text in maps.get(volume.get("configMap", {}).get("name"), {}).items():
            (source / name).write_text(text)
    assert pod["hostPID"]
    assert pod["hostNetwork"]
    return [_of_a_pod(each, sources) for each in (*pod["initContainers"], *pod["containers"])]


def _of_a_pod(container, sources):
    security = container["securityContext"]
    flags = ["--pid=host", "--network=host", f"--read-only={security['readOnlyRootFilesystem']}"]
    flags += [f"--user={security['runAsUser']}:{security.get('runAsGroup', 0)}"]
    flags += [f"--cap-{how}={each}" for how, names in security["capabilities"].items() for each in names]
    flags += [] if security["allowPrivilegeEscalation"] else ["--security-opt=no-new-privileges"]
    flags += [f"--memory={container['resources']['limits']['memory'].removesuffix('i')}"]
    flags += [f"--env={each['name']}={each['value']}" for each in container.get("env", ()) if "value" in each]
    for mount in container["volumeMounts"]:
        options = ("ro" if mount.get("readOnly") else "rw") + (",rslave" if "mountPropagation" in mount else "")
        flags.append(f"--volume={sources[mount['name']]}:{mount['mountPath']}:{options}")
    program, *words = container.get("command", ["gpuwhy"])
    words += [each.replace("$(NODE_IP)", "127.0.0.1") for each in container.get("args", ())]
    return [*flags, f"--entrypoint={program}", IMAGE, *words]


class Container:
    def __init__(self, podman, containers, folder, gpus):
        # This is how NVIDIA's runtime adds the driver's library.
        driver = [
            f"--volume={folder}:{folder}:ro",
            *(f"--env={key}={value}" for key, value in gpus.environment.items()),
        ]
        self._commands = [[*podman, "run", "--rm", *ON_ANY_MACHINE, *driver, *each] for each in containers]
        self._log, self._process = folder / "exporter.log", None
        self.beside = ()
        """What a job's command line begins with."""

    def start(self):
        *first, last = self._commands
        for command in first:
            subprocess.run(command, check=True)
        self._process = Process(last, self._log)

    def stop(self):
        self._process.__exit__()
        assert self._process.popen.returncode in (os.EX_OK, 143), self.log

    def restart(self):
        self.stop()
        self.start()

    def get(self, route):
        return fetch(f"http://127.0.0.1:19473{route}")[2]

    @property
    def log(self):
        return self._process.log
