"""Which launch and which rank a process is, from made-up processes."""

import pytest

from gpuwhy.model.workload import Placement
from gpuwhy.sources.attribution.launch import read_launch
from gpuwhy.sources.job.task import read_stat
from tests.support.made_up_hardware import add_process

TORCHRUN = {"RANK": 5, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 2, "MASTER_ADDR": "n0", "MASTER_PORT": 29500}
OPEN_MPI = {f"OMPI_COMM_WORLD_{name}": count for name, count in (("RANK", 5), ("SIZE", 8), ("LOCAL_SIZE", 4))}
SRUN = {"SLURM_PROCID": 5, "SLURM_STEP_NUM_TASKS": 8}
FIFTH_OF_EIGHT = Placement(rank=5, world_size=8, spans_nodes=True)
ON_THIS_NODE, ELSEWHERE, A_SERVICE = "0100000A:9C41", "0200000A:9C41", "0200000A:1388"


def launch_of(tree, variables=None, launcher="bash", flags="", threads=(), peer=None, has_descriptors=False):
    """The second of two ranks. Without variables its environment is hidden."""
    add_process(tree, 50, name=launcher)
    add_process(tree, 71, parent=50)
    tree.write("proc/50/cmdline", f"python torchrun {flags} train.py --nnodes 9")
    if variables:
        tree.write("proc/71/environ", "".join(f"{name}={value}\0" for name, value in variables.items()))
    for tid, name in enumerate(threads, 72):
        tree.write(f"proc/71/task/{tid}/comm", name)
    if peer:
        tree.write("proc/71/net/tcp", f"0: 0100000A:9C40 {peer} 01 0:0 00:0 0 1000 0 777")
    tree.write("proc/71/fd/none", "")
    procfs = tree.root / "proc"
    if has_descriptors:
        (procfs / "71/fd/3").symlink_to("socket:[777]")
    return read_launch(str(procfs), 71, read_stat(f"{procfs}/71"), [70, 71])


@pytest.mark.parametrize(
    ("process", "expected"),
    [
        ({"variables": TORCHRUN}, FIFTH_OF_EIGHT),
        ({"variables": OPEN_MPI}, FIFTH_OF_EIGHT),
        ({"variables": TORCHRUN | {"LOCAL_WORLD_SIZE": 8}}, Placement(rank=5, world_size=8)),
        ({"variables": TORCHRUN | {"RANK": "five", "WORLD_SIZE": "9" * 5000}}, Placement()),
        ({"variables": SRUN, "threads": ["pt_nccl_watchdg"], "peer": ELSEWHERE}, FIFTH_OF_EIGHT),
        ({"variables": SRUN, "peer": ELSEWHERE, "has_descriptors": True}, FIFTH_OF_EIGHT),
        ({"variables": SRUN, "launcher": "python", "threads": ["pt_nccl_watchdg"]}, Placement()),
        ({"variables": SRUN, "peer": A_SERVICE, "has_descriptors": True}, Placement(is_rank=False)),
        ({"launcher": "pt_elastic", "flags": "--nnodes=4 --nproc_per_node 2 --node-rank 2"}, FIFTH_OF_EIGHT),
        (
            {"launcher": "pt_elastic", "flags": "--nnodes 4 --nproc-per-node gpu --rdzv-backend c10d --node-rank 0"},
            Placement(world_size=8, spans_nodes=True),
        ),
        ({"launcher": "pt_elastic", "flags": "--nnodes 1:4", "peer": ELSEWHERE}, Placement(spans_nodes=True)),
        ({"threads": ["pt_nccl_watchdg"], "peer": ELSEWHERE}, Placement(spans_nodes=True)),
        ({"threads": ["pt_gloo_runloop"], "peer": ON_THIS_NODE}, Placement(has_cpu_collectives=True)),
        ({"threads": ["pt_autograd_0"], "peer": ELSEWHERE}, Placement(is_rank=False)),
        ({"peer": ELSEWHERE}, None),
    ],
)
def test_placement(tree, process, expected):
    assert launch_of(tree, **process).placement == expected


def test_torchruns_flags_name_the_same_launch_as_its_variables(tree):
    hidden = launch_of(tree, launcher="pt_elastic", flags="--nnodes 4 --master_addr n0")
    assert hidden.key == launch_of(tree, TORCHRUN).key != launch_of(tree, TORCHRUN | {"MASTER_PORT": 1}).key


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("/opt/env/bin/python3.12 -u src/train.py --key a.py", "train.py"),
        ("python -X faulthandler -m vllm.serve", "vllm.serve"),
        ("python -c token.py", ""),
        ("server --password secret.py", ""),
    ],
)
def test_only_a_script_or_a_module_is_kept_of_the_command_line(tree, command, script):
    add_process(tree, 71)
    tree.write("proc/71/cmdline", f"{command} --last")
    assert read_launch(f"{tree.root}/proc", 71, read_stat(f"{tree.root}/proc/71"), [71]).script == script
