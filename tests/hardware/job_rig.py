"""What one job of tests/gpu_runs needs around it. It all goes onto an exit stack, so a failure removes it too."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.lab.cgroups import JobCgroup
from tests.support.processes import eventually, free_port

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
_VISION = ("torch", "torchvision", "PIL")
_PACKAGES = {
    **dict.fromkeys(("vision", "cifar", "serve"), _VISION),
    **dict.fromkeys(("lm", "generate"), ("torch", "transformers")),
    "trainer": ("torch", "transformers", "accelerate"),
    "lightning_vit": (*_VISION, "lightning", "cv2"),
    "classifier": ("torch", "pandas", "sklearn", "matplotlib", "tensorboard"),
    "jax_mlp": ("jax",),
}
# The faults that lie outside a job are in no column of labels.tsv.
_QUOTA, _HOGS, _IO_LIMIT, _SHARED = "resnet-quota", "resnet-hogs", "resnet-io-limit", "gpt2-shared-gpu"
_QUOTA_CORES, _HOGS_PER_CORE, _HOG_SHARES, _READ_BYTES_PER_SECOND = 2, 3, 5 * 1024, 50_000_000
_PHOTOS, _DISK_MIB = 2048, 320
_FIRST_STEPS, _LONGEST_START = 3, 180
_PR_SET_PDEATHSIG = 1


class NotRunError(Exception):
    """This machine lacks something that the job needs."""


def need_packages(python, kind, on_gpu):
    # Without its CUDA plugin, JAX would quietly take the CPU.
    wanted = ("numpy", *_PACKAGES.get(kind, ("torch",)), *(["jax_plugins"] if kind == "jax_mlp" and on_gpu else []))
    code = "import importlib.util, sys; print(*(each for each in sys.argv[1:] if not importlib.util.find_spec(each)))"
    if missing := subprocess.check_output([python, "-c", code, *wanted], text=True, timeout=60).split():
        raise NotRunError(f"the Python of --python lacks {', '.join(missing)}")


def _call(*command):
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True, timeout=120, env=os.environ | {"PATH": path})
    if result.returncode:
        raise OSError(f"{words[0]}: {result.stderr.strip()[-300:]}")
    return result.stdout.strip()


class JobRig:
    def __init__(self, stack, folder, run, command, environment):
        """`command` is the job's Python and its script."""
        self._stack, self._folder, self._run, self._command = stack, folder, run, command
        self._data = folder / "data"
        paths = filter(None, (str(ROOT / "exporter"), os.environ.get("PYTHONPATH")))
        self._environment = environment | {"LAB_DATA": str(self._data), "PYTHONPATH": os.pathsep.join(paths)}
        self._environment |= {"LAB_PORT": str(free_port()), "HF_HUB_OFFLINE": "1"}
        self._cgroup = self._crowd = None
        self._jobs = []

    def prepare(self):
        options = self._run.options
        self._data.mkdir()
        if self._run.name in (_QUOTA, _HOGS, _IO_LIMIT):
            self._prepare_limits()
        (self._data / "images").mkdir()
        reads_photos = self._run.kind in ("vision", "lightning_vit") and not options.get("cached")
        if reads_photos:
            _call(self._command[0], HERE / "photos.py", self._data / "images", 1 if options.get("store") else _PHOTOS)
            # Dirty pages cannot be dropped from the cache, and writing them back would disturb the run.
            _call("sync", "--file-system", self._data)
        if options.get("store") or options.get("tracker"):
            self._spawn("store", (sys.executable, HERE / "store.py", *[self._data / "images/0.jpg"] * reads_photos))
            port = eventually(lambda: self._log("store").endswith("\n") and self._log("store"))
            self._environment["LAB_STORE"] = f"http://127.0.0.1:{int(port)}"

    def start(self, wrapper=()):
        """The pids, with the job that is watched first."""
        for number in range(2 if self._run.name == _SHARED else 1):
            steps = self._folder / f"job-{number}.steps"
            steps.touch()
            command = (*wrapper, *self._command, self._run.kind, json.dumps(self._run.options), steps)
            self._jobs.append(self._spawn(f"job-{number}", command, self._cgroup, self._environment))
        if self._run.kind == "serve":
            self._spawn("requests", (sys.executable, HERE / "requester.py", self._environment["LAB_PORT"]))
        return [job.pid for job in self._jobs]

    def wait_for_first_steps(self):
        deadline = time.monotonic() + _LONGEST_START
        while min(len(self.steps(number)) for number in range(len(self._jobs))) < _FIRST_STEPS:
            self.check_alive()
            if time.monotonic() > deadline:
                raise OSError(f"the job made no {_FIRST_STEPS} steps in {_LONGEST_START} s")
            time.sleep(0.05)

    def take_the_cpu(self):
        """Only after the first steps, or the job's imports would take minutes."""
        if self._run.name == _QUOTA:
            self._cgroup.set_quota(_QUOTA_CORES)
        if self._run.name == _HOGS:
            for _ in range(_HOGS_PER_CORE * len(os.sched_getaffinity(0))):
                self._spawn("neighbour", ("sh", "-c", "while :; do :; done"), self._crowd)

    def interrupt(self):
        """Ends the job as Ctrl-C does, and gives its output."""
        os.killpg(self._jobs[0].pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._jobs[0].wait(30)
        return self._log("job-0")

    def steps(self, number=0):
        return [float(line) for line in (self._folder / f"job-{number}.steps").read_text().split("\n")[:-1]]

    def check_alive(self):
        for number, job in enumerate(self._jobs):
            if job.poll() is not None:
                last_words = self._log(f"job-{number}").strip().rpartition("\n")[2]
                raise OSError(f"the job ended with status {job.returncode}: {last_words[-300:]}")

    def _prepare_limits(self):
        if os.geteuid() != 0:
            raise NotRunError("its cgroup needs root")
        name = f"gpuwhy-hardware-{os.getpid()}"
        try:
            # The disk comes first, so that it goes last, when the cgroup's processes are dead.
            device = self._mount_disk() if self._run.name == _IO_LIMIT else None
            self._cgroup = JobCgroup(f"{name}-job", self._stack)
            if device:
                self._cgroup.set_io_limit(device, "read", "bps", _READ_BYTES_PER_SECOND)
            elif self._run.name == _HOGS:
                self._crowd = JobCgroup(f"{name}-neighbours", self._stack)
                self._crowd.set_shares(_HOG_SHARES)
            else:
                self._cgroup.set_quota(os.cpu_count())  # to learn now whether there is a CPU controller
        except OSError as error:
            raise NotRunError(f"its limit cannot be set here: {error}") from None

    def _mount_disk(self):
        """A disk of its own, so that the limit holds back only the photos. Unmounting frees the loop device."""
        image = self._folder / "disk.img"
        with image.open("wb") as file:
            file.truncate(_DISK_MIB * 2**20)
        _call("mkfs.ext4", "-q", "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0", image)
        self._stack.callback(eventually, lambda: not self._data.is_mount() or _call("umount", self._data) == "")
        _call("mount", "-o", "loop,noatime", image, self._data)
        return _call("findmnt", "--noheadings", "--output=SOURCE", self._data)

    def _log(self, name):
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def _spawn(self, name, command, cgroup=None, environment=None):
        """In a process group of its own, which ends with the stack. The process also dies if this one is killed."""
        prctl = ctypes.CDLL(None).prctl

        def first():
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it for a command in the background
            if cgroup:
                cgroup.join()

        # A job starts its work at the first line of its input, or at its end.
        with (self._folder / f"{name}.log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            environment = os.environ | (environment or {})
            process = subprocess.Popen(command, env=environment, process_group=0, preexec_fn=first, **streams)
        self._stack.callback(_end_group, process)
        return process


def _end_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
