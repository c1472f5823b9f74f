"""A real Slurm of one node, with two users and four GPUs that are only device files, in namespaces of its own."""

import glob
import json
import os
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path

from tests.support import confined
from tests.support.processes import Process, eventually
from tests.support.tools import ROOT, tool

NAME = "gpuwhy-node"
USERS = {"user1": 52001, "user2": 52002}
GPUS = 4
# Nothing that it mounts or names shows outside its namespaces. munged wants every folder above its socket to be open.
BOOT = f"""
set -e
hostname {NAME}
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm resolves no name on a host that has only 127.0.0.1
for name in passwd group hosts slurm default; do mount --bind etc/$name /etc/$name; done
mount -t tmpfs -o mode=755 tmpfs /run
install -d -o munge -g munge /run/munge
setpriv --reuid munge --regid munge --clear-groups munged --foreground \\
  --pid-file /run/munge/pid --seed-file /run/munge/seed &
munged=$!
until munge -n >/dev/null 2>&1; do sleep 0.2; done
slurmctld -D & controller=$!
slurmd -D -N {NAME} & daemon=$!
trap 'kill $daemon $controller; wait $daemon $controller; kill $munged' TERM
touch booted
wait
"""
_CONFIG = """
ClusterName=test
SlurmctldHost={name}(127.0.0.1)
SlurmUser=slurm
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/state/controller.pid
SlurmdPidFile={folder}/spool/daemon.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters={counted}
MpiDefault=none
GresTypes=gpu
NodeName={name} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=1000 Gres=gpu:{gpus}
PartitionName=gpu Nodes={name} Default=YES State=UP
PrologFlags=Alloc
Prolog={kit}/prolog
Epilog={kit}/epilog
MailProg={kit}/mail
"""


class Node(Process):
    def __init__(self, folder, kit_settings):
        self.folder = folder
        write_files(folder, kit_settings)
        visible = json.dumps([[sys.base_prefix, sys.prefix, str(ROOT), str(folder)], None])
        namespaces = (tool("unshare"), "--net", "--mount", "--uts", sys.executable, confined.__file__, visible)
        path = {"PATH": f"{os.path.dirname(tool('slurmd'))}:{os.environ['PATH']}"}
        super().__init__((*namespaces, "/bin/sh", "-c", BOOT), folder / "node.log", path, cwd=folder)
        try:
            eventually(lambda: (folder / "booted").exists() and self.state() == "idle")
        except BaseException:
            print(self.log)
            super().__exit__()
            raise

    def home(self, user):
        return self.folder / "home" / user

    def inside(self, user="root"):
        """The words before a command that runs on the node, as this user and in their home."""
        enter = (tool("nsenter"), f"--target={self.popen.pid}", "--net", "--mount", "--uts")
        if user == "root":
            return enter
        uid = USERS.get(user, user)
        setpriv = (tool("setpriv"), f"--reuid={uid}", f"--regid={uid}", "--clear-groups")
        home = self.home(user) if user in USERS else "/"
        return (*enter, "env", f"--chdir={home}", f"HOME={home}", *setpriv)

    def run(self, *words, user="root", **options):
        return subprocess.run(
            [*self.inside(user), *map(str, words)], capture_output=True, text=True, timeout=120, **options
        )

    def state(self):
        return self.run("sinfo", "--noheader", "--format=%T").stdout.strip()

    def submit(self, user, command, *flags):
        return self.run(
            "sbatch", "--parsable", "--gres=gpu:1", *flags, "--wrap", command, user=user, check=True
        ).stdout.strip()

    def __exit__(self, *_):
        for user in USERS:
            self.run("scancel", f"--user={user}")
        deadline = time.monotonic() + 30
        while self.run("squeue", "--noheader").stdout and time.monotonic() < deadline:
            time.sleep(0.5)
        super().__exit__()
        for top in glob.glob(f"/sys/fs/cgroup/*/slurm_{NAME}"):
            for path, _, _ in os.walk(top, topdown=False):
                os.rmdir(path)


def write_files(folder, kit_settings, cgroups="CgroupPlugin=cgroup/v1", cpus=16, counted="CR_CPU"):
    for name in ("etc/slurm", "etc/default", "state", "spool", "dev", *(f"home/{user}" for user in USERS)):
        (folder / name).mkdir(parents=True)
    shutil.chown(folder / "state", "slurm")
    for user, uid in USERS.items():
        os.chown(folder / "home" / user, uid, uid)
    for gpu in range(GPUS):
        os.mknod(folder / f"dev/nvidia{gpu}", stat.S_IFCHR | 0o666, os.makedev(195, gpu))
    users = "".join(f"{user}:x:{uid}:{uid}::{folder}/home/{user}:/bin/sh\n" for user, uid in USERS.items())
    files = {
        "passwd": Path("/etc/passwd").read_text() + users,
        "group": Path("/etc/group").read_text() + "".join(f"{user}:x:{uid}:\n" for user, uid in USERS.items()),
        "hosts": f"127.0.0.1 localhost {NAME}\n",
        "slurm/slurm.conf": _CONFIG.format(
            name=NAME, folder=folder, gpus=GPUS, cpus=cpus, counted=counted, kit=ROOT / "deploy/slurm"
        ),
        "slurm/gres.conf": f"Name=gpu File={folder}/dev/nvidia[0-{GPUS - 1}]\n",
        "slurm/cgroup.conf": f"{cgroups}\nConstrainDevices=yes\n",
        "default/gpuwhy-slurm": kit_settings,
    }
    for name, text in files.items():
        (folder / "etc" / name).write_text(text)
