"""What a run of the lab is given, and what gpuwhy should say of it. The right answers are model-labelled."""

from dataclasses import dataclass, field

NODES = 4
HEALTHY_SECONDS, FAULTY_SECONDS = 14, 42


@dataclass(frozen=True)
class Scenario:
    """Its job is SCRIPT.py in the set's folder, a PyTorch script that computes on the CPU and uses gloo.

    Each linear layer takes the made-up GPU `kernel_ms` on the way forward and twice that on the way back, and each
    collective keeps it busy until all ranks have come. The job runs well for `HEALTHY_SECONDS`. Then the file named by
    $ONSET appears and `faults` are applied, and after `FAULTY_SECONDS` the job is ended.
    """

    name: str
    script: str
    situation: str
    """One of `gpuwhy.model.ranks.Situation`."""
    rank: int | None = None
    """The rank that the others wait for. It is on node `rank // gpus`."""
    cause: str | None = None
    """That of the job's costliest finding."""
    notified: tuple[str, ...] = ()
    """The name of each alert that should reach a person, once each."""
    variables: dict = field(default_factory=dict)
    """These go into the job's environment."""
    faults: dict = field(default_factory=dict)
    """Each key is a method of `Cluster`, and its value holds the arguments."""
    gpus: int = 1
    """On each node."""
    kernel_ms: float = 12
    launcher: str = "torchrun"
    """Or `rendezvous` for torchrun with c10d, which may number the nodes in any order, or `tasks` for none.

    Tasks get only $SLURM_PROCID.
    """
    slurm_job: str = ""
    """The GPUs are mapped to this job. Without one, the launch must get an id of its own."""
    is_privileged: bool = True
    """Otherwise the exporters run as `nobody`, without capabilities or stacks."""
    spins: bool = True
    """Otherwise a GPU idles in a collective, as it really does under gloo."""
    has_timed_loss: bool = True
    """False where the healthy pace is no measure: the job loses time from its start, or a node is not seen."""
