"""Both privilege levels as a real user, on the host and from a container's namespaces, on root's starved jobs."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuwhy.cli.options import open_recording
from gpuwhy.recording.playback import Playback
from tests.lab.rig import Rig, data_disk
from tests.nvml_double import H100
from tests.support.confined import NOBODY, as_user
from tests.support.processes import GPUWHY, eventually
from tests.support.tools import ROOT

DROP_IN = (ROOT / "deploy/systemd/capabilities.conf").read_text()
CAPABILITIES = re.search("AmbientCapabilities=(.*)", DROP_IN)[1].split()
THREADS = {"loader": "threads", "workers": 2}
JOBS = (
    (THREADS | {"read": "direct", "decode_ms": 1}, {"read_mib_per_second": 8}),
    (THREADS | {"decode_ms": 30}, {"quota": 0.1}),
    (THREADS | {"server": True, "fetch_kib": 64, "server_think_ms": 400, "socket_timeout": 60}, {}),
)


@pytest.mark.deployed
def test_what_each_level_sees(disk_folder, cleanup, make_gpus, nvml_library, tmp_path):
    device = cleanup.enter_context(data_disk(disk_folder))
    rigs = [Rig(cleanup, disk_folder, device, sys.executable, f"job{index}") for index in range(len(JOBS))]
    gpus = make_gpus(*(H100 | {"utilization": 100, "busy_file": rig.busy_file, "pids": ""} for rig in rigs))
    for index, (rig, (settings, faults)) in enumerate(zip(rigs, JOBS, strict=True)):
        gpus.set(index, pids=rig.start({"spin": False} | settings, {}, gpus.environment))
        rig.wait_until_running()
        rig.onset(faults)
    host, out = tmp_path / "host", tmp_path / "out"
    host.mkdir(), out.mkdir(), out.chmod(0o777)

    def check(capabilities, in_a_container):
        paths = (f"--path.procfs={host}/proc", f"--path.sysfs={host}/sys", f"--path.rootfs={host}") * in_a_container
        user = as_user(NOBODY, capabilities, [tmp_path, nvml_library, disk_folder], in_a_container and host)
        file = out / f"{len(capabilities)}-{in_a_container}"
        file.unlink(missing_ok=True)
        command = (*user, *GPUWHY, "record", file, "--duration=6s", *paths)
        subprocess.run(command, env=os.environ | gpus.environment, check=True)
        assert file.stat().st_uid == NOBODY
        found = json.loads(subprocess.check_output([*GPUWHY, "diagnose", "--json", "--from", file]))["gpus"]
        assert [gpu["cause"] for gpu in found] == [
            "storage_read",
            "cpu_quota",
            "network" if capabilities else "unknown",
        ]
        assert "I/O limit" in found[0]["action"]
        assert found[0]["workloads"][0]["user"] == "root"
        assert ("CAP_SYS_PTRACE" in str(found[2]["blind_spots"])) == (not capabilities)
        sources = {each.name: each for each in Playback(open_recording(file), 6).window_at(9).histories.values()}
        assert [name for name, each in sources.items() if each.state not in ("ok", "absent")] == []
        interfaces = {each.device for each in sources["netdev"].samples[-1].value.interfaces}
        assert interfaces
        assert interfaces <= set(os.listdir("/sys/class/net"))
        return True

    def check_both_places(capabilities):
        for in_a_container in (False, True):
            eventually(lambda place=in_a_container: check(capabilities, place), timeout=30)

    with ThreadPoolExecutor() as pool:
        list(pool.map(check_both_places, ((), CAPABILITIES)))
